/* SPDX-License-Identifier: BSD-2-Clause */
/* A study's results, for people, scripts and papers. */
#pragma once

#include "experiments/run.h"

/* These two write to stdout. The first shows the parameters alone. */
int model_output_parameters(const struct run *study, bool json, struct error *error);
int model_output_results(const struct run *study, bool json, struct error *error);

/* Makes the folder if it is missing, and checks that plots can go there. */
int model_output_prepare_folder(const char *folder, struct error *error);
/* Writes KEY.svg for each sheet that has a plot. */
int model_output_plots(const struct run *study, const char *folder, struct error *error);

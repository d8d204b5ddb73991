/* SPDX-License-Identifier: BSD-2-Clause */
/* A study's results, for people, scripts and papers. */
#pragma once

#include "study.h"

/* These two write to stdout. The first shows the parameters alone. */
int output_parameters(const struct study *study, bool json, struct error *error);
int output_results(const struct study *study, bool json, struct error *error);

/* Makes the folder if it is missing, and checks that plots can go there. */
int output_prepare_folder(const char *folder, struct error *error);
/* Writes KEY.svg for each sheet that has a plot. */
int output_plots(const struct study *study, const char *folder, struct error *error);

/* SPDX-License-Identifier: BSD-2-Clause */
/* A run's results, for people, scripts and papers. */
#pragma once

#include "experiments/run.h"

/* These two write to stdout. The first shows the parameters alone. */
int output_parameters(const struct run *run, bool json, struct error *error);
int output_results(const struct run *run, bool json, struct error *error);

/* Makes the folder if it is missing, and checks that plots can go there. */
int output_prepare_folder(const char *folder, struct error *error);
/* Writes KEY.svg for each table that has a plot. */
int output_plots(const struct run *run, const char *folder, struct error *error);

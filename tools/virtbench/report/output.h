/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends a report where the options say: stdout, --output and --html. */
#pragma once

#include "analyse/compare.h"
#include "config/settings.h"

/* Finds out before a long run, and changing nothing, that the files can be written. */
int output_check(const struct options *options, struct error *error);

/* Brings the file of --output up to date, so that not even a crash loses a sample. */
int output_checkpoint(const struct options *options, const struct results *results,
		      struct error *error);

/* These try every destination, even after one has failed. */
int output_results(const struct options *options, const struct results *results,
		   struct error *error);
int output_comparison(const struct options *options, const struct comparison *comparison,
		      struct error *error);

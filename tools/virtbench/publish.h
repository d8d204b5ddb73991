/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends a report where the options say: stdout, --output and --html. */
#pragma once

#include "compare.h"
#include "settings.h"

/* Finds out before a long run, and changing nothing, that the files can be written. */
int publish_check(const struct options *options, struct error *error);

/* Brings the file of --output up to date, so that not even a crash loses a sample. */
int publish_checkpoint(const struct options *options, const struct results *results,
		       struct error *error);

/* These try every destination, even after one has failed. */
int publish_results(const struct options *options, const struct results *results,
		    struct error *error);
int publish_comparison(const struct options *options, const struct comparison *comparison,
		       struct error *error);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends a report where the options say: stdout, --output and --html; and progress to stderr. */
#pragma once

#include "report/report.h"
#include "config/settings.h"

/* Finds out before a long run, and changing nothing, that the files can be written. */
int output_check(const struct options *options, struct error *error);

/* Brings the file of --output up to date, so that not even a crash loses a sample. */
int output_checkpoint(const struct options *options, const struct results *results,
		      struct error *error);

/* Tries every destination, even after one has failed. */
int output_report(const struct options *options, const struct report *report, struct error *error);

/* Work is counted in the seconds that it should take; the pace so far corrects that. */
struct progress {
	double planned_s;
	double done_s;
	uint64_t start_ns;
};

double progress_left_s(const struct progress *progress, uint64_t now_ns);
/* Shows the step under way and the time left: as one line on a terminal, else as a log. */
void progress_step(struct progress *progress, double step_s, unsigned int round,
		   unsigned int rounds, const char *title);
void progress_end(void);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Shows the step under way and the time left, on stderr: one line on a terminal, else a log. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Work is counted in the seconds that it should take; the pace so far corrects that. */
struct progress {
	double planned_s;
	double done_s;
	uint64_t start_ns;
	bool on_terminal;
};

struct progress progress_start(double planned_s);
void progress_step(struct progress *progress, double step_s, unsigned int round,
		   unsigned int rounds, const char *title);
void progress_end(const struct progress *progress);

double progress_left_s(const struct progress *progress, uint64_t now_ns);

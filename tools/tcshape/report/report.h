/* SPDX-License-Identifier: BSD-2-Clause */
/* What tcshape prints: the limits in force with their counters, and changes to them. */
#pragma once

#include "observe/stats.h"

struct metrics;

/* These return a negative errno on failure. */
int show_table(const struct stats *stats, FILE *out);
int show_json(const struct stats *stats, FILE *out);
/* Prints the status of `apply --watch`. */
int show_watcher(const json_t *status);

void show_metrics(const struct stats *stats, struct metrics *metrics);

struct diff {
	size_t added, changed, removed;
};

/* Counts the classes that differ and, unless `out` is NULL, prints a line for each. */
struct diff diff_plans(const char *interface, const struct plan *before, const struct plan *after,
		       FILE *out);
/* Says what became of a device, or with `dry_run` what would. */
void diff_report(const struct device *device, const struct plan *wanted, bool dry_run, FILE *out);

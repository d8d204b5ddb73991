/* SPDX-License-Identifier: BSD-2-Clause */
/* The limits in force and their counters: as a table, as JSON, and as Prometheus text. */
#pragma once

#include "observe/stats.h"

struct metrics;

/* These return a negative errno on failure. */
int show_table(const struct stats *stats, FILE *out);
int show_json(const struct stats *stats, FILE *out);
/* Prints the status of `apply --watch`. */
int show_watcher(const json_t *status);

void show_metrics(const struct stats *stats, struct metrics *metrics);

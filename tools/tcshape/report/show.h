/* SPDX-License-Identifier: BSD-2-Clause */
/* The limits in force and their counters: as a table, as JSON, and as Prometheus text. */
#pragma once

#include <event2/buffer.h>

#include "observe/stats.h"

/* These return a negative errno on failure. */
int show_table(const struct stats *stats, FILE *out);
int show_json(const struct stats *stats, FILE *out);

void show_metrics(const struct stats *stats, struct evbuffer *out);

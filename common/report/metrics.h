/* SPDX-License-Identifier: BSD-2-Clause */
/* A page of Prometheus text, made from reports. docs/monitoring.md has the rules for names. */
#pragma once

#include "common/report/fields.h"

#include <event2/buffer.h>

/* Set `program`, and leave the rest zero. */
struct metrics {
	const char *program;
	struct metrics_family *families;
	size_t family_count;
};

/* Adds a report, or a part of one. With NULL, the table's families appear without samples. */
void metrics_add(struct metrics *metrics, const struct field *fields, const json_t *object);
/* Moves the page to `out`, with the samples of each family together, and frees it. */
void metrics_finish(struct metrics *metrics, struct evbuffer *out);

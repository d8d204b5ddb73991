/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Prometheus text at /metrics. docs/monitoring.md has the rules for names. A stalled client delays
 * nothing, and is dropped in time, or to make room for a new one.
 */
#pragma once

#include "common/net/address.h"

#include <event2/buffer.h>
#include <event2/event.h>

struct metrics;

/* Writes every family, each with all its samples together. */
typedef void metrics_collect_fn(void *context, struct evbuffer *out);

struct metrics *metrics_listen(struct event_base *base, const struct endpoint *endpoint,
			       metrics_collect_fn *collect, void *context, struct error *error);
void metrics_free(struct metrics *metrics);
DEFINE_CLEANUP(struct metrics *, metrics_free)

/* Writes the family vnfkit_PROGRAM_build_info. */
void metrics_build_info(struct evbuffer *out, const char *program);
/* Starts a family: a counter if the name ends in "_total", else a gauge. */
void metrics_family(struct evbuffer *out, const char *name, const char *help);
/* Label names and values follow in pairs, then NULL. Values may hold foreign text. */
__attribute__((sentinel)) void metrics_sample(struct evbuffer *out, const char *name, double value,
					      ...);

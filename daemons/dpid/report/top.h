/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Traffic summed by protocol, by address and by host name, in bounded memory: a full table forgets
 * its smaller entries. One thread at a time.
 */
#pragma once

#include "observe/flow.h"
#include "common/report/fields.h"

#define TOP_MAX_LINES 10000

struct top;

enum top_kind {
	TOP_PROTOCOLS,
	TOP_HOSTS,
	TOP_NAMES,
	TOP_KINDS,
};

struct top_sum {
	uint64_t flows, packets, bytes;
	uint64_t active_flows;
	double bytes_per_second;
};

/* Of an entry. The metrics are those of a protocol. */
extern const struct field top_fields[];

struct top *top_new(bool by_host);
void top_free(struct top *top);
DEFINE_CLEANUP(struct top *, top_free)

/* Adds `sum` to each entry that the flow belongs to. */
void top_add(struct top *top, const struct flow *flow, const struct top_sum *sum);
void top_merge(struct top *top, const struct top *other);

/* Gives the object a member for each table: up to `limit` entries, the fastest and largest first.
 */
void top_to_json(const struct top *top, size_t limit, const struct inspector *names,
		 json_t *object);

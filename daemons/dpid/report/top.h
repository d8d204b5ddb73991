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

/* Its arrays go as a flow's first packet travelled, and the reverse. */
struct top_sum {
	uint64_t flows, active_flows;
	uint64_t packets[2], bytes[2];
	float bytes_per_second[2];
};

/* With `turned`, the two directions of `more` change places. */
void top_sum_add(struct top_sum *sum, const struct top_sum *more, bool turned);
/* For qsort: the fastest first, and then the largest. */
int top_sum_compare(const struct top_sum *a, const struct top_sum *b);

/* Of an entry. The metrics are those of a protocol. */
extern const struct field top_fields[];

struct top *top_new(bool by_host);
void top_free(struct top *top);
DEFINE_CLEANUP(struct top *, top_free)

/* Adds `sum` to each entry that the flow belongs to. */
void top_add(struct top *top, const struct flow *flow, const struct top_sum *sum);
/* A copy that is quick to make, and serves only as the `other` of a merge. */
struct top *top_copy(const struct top *top, bool by_host);
void top_merge(struct top *top, const struct top *other);

/* Gives the object a member for each table: up to `limit` entries, the fastest and largest first.
 */
void top_to_json(const struct top *top, size_t limit, const struct inspector *names,
		 json_t *object);

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What each local address has sent and received, by protocol. All workers share one table, so an
 * entry is there whole or not at all, and no counter goes down. A full table forgets an entry that
 * has long been unused. Any thread.
 */
#pragma once

#include "config/config.h"
#include "report/top.h"

struct subscribers;

/* Of an entry. */
extern const struct field subscribers_fields[];

struct subscribers *subscribers_new(void);
void subscribers_free(struct subscribers *subscribers);
DEFINE_CLEANUP(struct subscribers *, subscribers_free)

/* Adds `sum` for each end of the flow that is local. */
void subscribers_add(struct subscribers *subscribers, const struct prefix_list *local,
		     const struct flow *flow, const struct top_sum *sum);
/* Others may go on adding meanwhile. NULL without memory. */
struct subscribers *subscribers_copy(struct subscribers *subscribers);
/* Gives up to `limit` entries of a copy, the fastest and largest first. That uses the copy up. */
json_t *subscribers_to_json(struct subscribers *copy, size_t limit, const struct inspector *names);

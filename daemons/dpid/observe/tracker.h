/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A table of flows from their first packet to their record: it inspects them, finds their rule and
 * lets them expire. It has no clock and makes no system call of its own. One thread at a time.
 */
#pragma once

#include "observe/judge.h"

struct tracker;

struct tracker *tracker_new(const struct tracker_setup *setup, struct error *error);
void tracker_free(struct tracker *tracker);

/* Does all that a packet calls for, where user space sees every packet of the flow. */
struct flow *tracker_packet(struct tracker *tracker, const struct decoded *packet, uint32_t bytes,
			    uint64_t time_ns);

/* The steps of that, for flows that the kernel counts. */
struct flow *tracker_find(struct tracker *tracker, const struct vnf_flow_key *key);
struct flow *tracker_begin(struct tracker *tracker, const struct vnf_flow_key *key,
			   uint64_t time_ns, uint64_t kernel_id);
void tracker_take(struct tracker *tracker, struct flow *flow, struct arrival *arrival);
/* `last` has the kernel's final counts, or is NULL. */
void tracker_end(struct tracker *tracker, struct flow *flow, enum flow_end end,
		 const struct vnf_flow *last);

/* Refreshes up to `budget` flows, those that have waited longest, and ends any that are over. */
void tracker_age(struct tracker *tracker, uint64_t now_ns, size_t budget);
/* Until then, ageing also ends the flows that were never answered. */
void tracker_make_room(struct tracker *tracker, uint64_t until_ns);
void tracker_end_all(struct tracker *tracker);
/* Ends only what the kernel does not keep for the next process. */
void tracker_leave(struct tracker *tracker);

typedef void tracker_flow_fn(void *context, struct flow *flow);

/*
 * A walk visits once each flow that lasts from its start to its end, and each DNS name of those.
 * The tracker may do any other work between two steps. A step returns false at the end.
 */
void tracker_start_walk(struct tracker *tracker);
bool tracker_step_walk(struct tracker *tracker, size_t budget, tracker_flow_fn *fn, void *context);

/* Changes the config for new flows. The old one must last until a walk has rejudged the rest. */
void tracker_reconfigure(struct tracker *tracker, const struct config *config, uint64_t now_ns);
tracker_flow_fn tracker_rejudge; /* its context is the tracker */

const struct config *tracker_get_config(const struct tracker *tracker);
const struct tracker_stats *tracker_get_stats(const struct tracker *tracker);
void tracker_add_stats(const struct tracker *tracker, struct tracker_stats *stats);
/* Adds both its counters and its sums. */
void tracker_report(const struct tracker *tracker, struct tracker_stats *stats, struct top *top);
/* The sums of flows that have their verdict. */
const struct top *tracker_get_top(const struct tracker *tracker);
/* What those lack of a flow that goes on, and its rates. */
struct top_sum tracker_active_sum(const struct flow *flow);

/* Whether a flow of this kind has been quiet for too long. */
bool tracker_times_out(const struct config *config, uint8_t ip_proto, bool closed, uint64_t last_ns,
		       uint64_t now_ns);

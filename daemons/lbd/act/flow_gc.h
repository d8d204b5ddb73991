/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Walks the flow table, a slice at a time: ends the flows that have expired, and
 * those of dead backends and denied clients; and finds which removed backends still have any.
 */
#pragma once

#include "act/flow_log.h"
#include "act/tcp_rst.h"

#define FLOW_GC_STEPS_PER_PASS 20

struct flow_gc {
	uint32_t next_bucket;
	uint32_t rechecks; /* buckets yet to be held against `allow` and `deny` */
	struct tcp_rst rst;
	struct flow_log log;
	bool (*ended)(void *context,
		      const struct lb_flow *flow); /* by lbd, not by a packet; or NULL */
	void *context;
};

/* Ends the flow that was copied from this slot, and resets both ends of a TCP connection. */
bool flow_gc_end(struct flow_gc *gc, const struct registry *registry, uint32_t number,
		 const struct lb_flow *flow, uint64_t word, enum lb_ending ending);

/* `now` is in ticks. Returns true when a pass has ended. */
bool flow_gc_step(struct flow_gc *gc, struct registry *registry, uint64_t now);

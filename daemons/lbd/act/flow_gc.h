/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Walks the flow table, a slice at a time: frees expired flows, so that the counts are right; ends
 * those of dead backends; and finds which removed backends still have any.
 */
#pragma once

#include "act/registry.h"
#include "act/tcp_rst.h"

#define FLOW_GC_STEPS_PER_PASS 20

struct flow_gc {
	uint32_t next_bucket;
	struct tcp_rst rst;
};

/* `now` is in ticks. Returns true when a pass has ended. */
bool flow_gc_step(struct flow_gc *gc, struct registry *registry, uint64_t now);

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Walks the flow table, a slice at a time: frees expired flows, so that the counts are right; ends
 * those of dead backends; and finds which removed backends still have any.
 */
#pragma once

#include "pool.h"
#include "reset.h"

#define SWEEP_STEPS_PER_LAP 20

struct sweep {
	uint32_t next_bucket;
	struct resetter resetter;
};

/* `now` is in ticks. Returns true when a lap has ended. */
bool sweep_step(struct sweep *sweep, struct pool *pool, uint64_t now);

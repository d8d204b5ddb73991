/* SPDX-License-Identifier: BSD-2-Clause */
/* Random numbers by index, so that any packet of a workload can be made again. */
#pragma once

#include "workload/random.h"

/* The `index`th number of a stream, below `limit`. */
static inline uint32_t rng_below(uint64_t stream, uint64_t index, uint32_t limit)
{
	uint64_t state = random_mix(stream) + index * 0x9e3779b97f4a7c15;

	return random_below(&state, limit);
}

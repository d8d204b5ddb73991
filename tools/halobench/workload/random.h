/* SPDX-License-Identifier: BSD-2-Clause */
/* Repeatable random numbers (SplitMix64). Any state is a good seed. */
#pragma once

#include <stdint.h>

/* One to one. */
static inline uint64_t random_mix(uint64_t word)
{
	word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
	word = (word ^ word >> 27) * 0x94d049bb133111eb;
	return word ^ word >> 31;
}

static inline uint64_t random_next(uint64_t *state)
{
	return random_mix(*state += 0x9e3779b97f4a7c15);
}

static inline uint64_t random_below(uint64_t *state, uint64_t limit)
{
	return (unsigned __int128)random_next(state) * limit >> 64;
}
/* The `index`th number of a stream, below `limit`. */
static inline uint32_t random_at(uint64_t stream, uint64_t index, uint32_t limit)
{
	uint64_t state = random_mix(stream) + index * 0x9e3779b97f4a7c15;

	return random_below(&state, limit);
}

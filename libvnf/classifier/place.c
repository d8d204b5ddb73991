// SPDX-License-Identifier: BSD-2-Clause
/* Which tuple a rule joins, and when a new tuple is worth its cost to every lookup. */
#include "classifier/space.h"

#define CROWD_LIMIT 64

/* How much of a rule a new tuple keeps. */
struct grain {
	unsigned int address_step; /* prefix lengths are rounded down to a multiple of this */
	unsigned int port_step;	   /* likewise; 0 leaves ports and protocol out */
};

static const struct grain grains[] = { { 8, 0 }, { 8, 16 }, { 4, 16 }, { 2, 4 }, { 1, 1 } };

static unsigned int count_bits(const uint16_t *lanes, unsigned int count)
{
	unsigned int bits = 0;

	for (unsigned int i = 0; i < count; i++)
		bits += __builtin_popcount(lanes[i]);
	return bits;
}

static void shorten(uint16_t *lanes, unsigned int count, unsigned int step)
{
	unsigned int length = step ? count_bits(lanes, count) / step * step : 0;

	for (unsigned int i = 0; i < count; i++) {
		unsigned int kept = length < 16 ? length : 16;

		lanes[i] = 0xffff0000 >> kept;
		length -= kept;
	}
}

static union key coarsen(const struct space *space, const union key *fixed, struct grain grain)
{
	unsigned int address_lanes = words_in(space->rows) - LANE_ADDRESSES / 2;
	union key mask = { 0 };

	memcpy(&mask, fixed, words_in(space->rows) * sizeof(*mask.words));
	shorten(&mask.lanes[LANE_SRC_PORT], 1, grain.port_step);
	shorten(&mask.lanes[LANE_DST_PORT], 1, grain.port_step);
	if (!grain.port_step)
		mask.lanes[LANE_PROTOCOL] = 0;
	shorten(&mask.lanes[LANE_ADDRESSES], address_lanes, grain.address_step);
	shorten(&mask.lanes[LANE_ADDRESSES + address_lanes], address_lanes, grain.address_step);
	return mask;
}

static bool within(const union key *mask, const union key *bits)
{
	uint32_t outside = 0;

	for (unsigned int w = 0; w < MAX_WORDS; w++)
		outside |= mask->words[w] & ~bits->words[w];
	return !outside;
}

static int find_tuple(const struct space *space, const union key *mask)
{
	for (uint32_t left = space->tuples; left; left &= left - 1)
		if (!memcmp(&space->tuple_masks[__builtin_ctz(left)], mask, sizeof(*mask)))
			return __builtin_ctz(left);
	return -1;
}

void space_place(struct space *space, struct entry *entry)
{
	unsigned int best_crowd = ~0u;
	union key fixed;

	entry_fixed_bits(entry, &fixed);
	for (uint32_t left = space->tuples; left; left &= left - 1) {
		unsigned int tuple = __builtin_ctz(left);

		if (!within(&space->tuple_masks[tuple], &fixed))
			continue;

		unsigned int crowd = chain_count(space, tuple, &entry->low, CROWD_LIMIT);

		if (crowd < best_crowd) {
			best_crowd = crowd;
			entry->tuple = tuple;
		}
	}
	if (best_crowd >= BLOCK_RULES && __builtin_popcount(space->tuples) < MAX_TUPLES - 1) {
		for (size_t g = 0; g < sizeof(grains) / sizeof(*grains); g++) {
			union key mask = coarsen(space, &fixed, grains[g]);

			if (find_tuple(space, &mask) < 0) {
				entry->tuple = space_open_tuple(space, &mask);
				break;
			}
		}
	} else if (best_crowd == ~0u) {
		entry->tuple = space_open_tuple(space, &(union key){ 0 });
	}
	space_insert(space, entry);
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * Which tuple a rule joins. Every tuple costs each lookup a hash, a coarse one lets more headers
 * through its filter, and a crowded key has a long chain. So a rule takes the cheapest of the
 * tuples that fit it and of a few new ones, by a cost whose unit is one bit of address left
 * unhashed.
 *
 * The first rules choose with little knowledge, so each addition also lets a few others choose
 * again. The tuples thus follow the rule set as it changes, and nothing is ever rebuilt.
 */
#include "classifier/space.h"

#include <limits.h>

#define REVISITS 3 /* for each addition */

/* Found by a search for the fewest tuples and blocks read, on ClassBench and on made-up tuples. */
enum {
	COST_OF_KNOWN_KEY = -6, /* it lets no more headers through */
	COST_OF_FULL_BLOCK = 5,
	COST_OF_NEW_TUPLE = 38,
	COST_OF_RESERVED = 4,
	COST_OF_SCARCITY = 5, /* times the tuples in use, over those left */
	COST_OF_FIRST_FINE = -4,
	COST_OF_PORTS = 2,
	COST_OF_PORT_PREFIXES = 8,
};

/* The lengths of a new tuple are the rule's, rounded down to these steps. 0 leaves the ports out.
 */
struct grain {
	uint8_t address_step, port_step;
};

static const struct grain grains[] = {
	{ 8, 0 }, { 8, 16 }, { 8, 2 }, { 1, 0 }, { 1, 16 }, { 1, 2 }
};

/*
 * Tuples on one field, for which room is always kept. Without them, a list that starts with its
 * most specific rules could use up the tuples, and leave the rest in one chain under the empty
 * shape.
 */
static const struct reserved {
	enum field field;
	uint8_t ipv4_bits, ipv6_bits;
} reserved[] = {
	{ PROTOCOL, 0, 0 },	  { DST_PORT, 16, 16 },	   { SRC_PORT, 16, 16 },
	{ DST_PORT, 8, 8 },	  { SRC_PORT, 8, 8 },	   { DST_ADDRESS, 32, 128 },
	{ DST_ADDRESS, 24, 64 },  { DST_ADDRESS, 16, 48 }, { DST_ADDRESS, 8, 32 },
	{ SRC_ADDRESS, 32, 128 }, { SRC_ADDRESS, 24, 64 }, { SRC_ADDRESS, 16, 48 },
	{ SRC_ADDRESS, 8, 32 },
};

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define FREE_TUPLES (MAX_TUPLES - (int)COUNT_OF(reserved))

struct choice {
	int cost;
	int tuple; /* or -1 for a new one */
	struct shape shape;
	bool is_reserved;
};

static struct shape coarsen(struct shape shape, struct grain grain)
{
	shape.bits[SRC_ADDRESS] &= -grain.address_step;
	shape.bits[DST_ADDRESS] &= -grain.address_step;
	shape.bits[SRC_PORT] &= -grain.port_step;
	shape.bits[DST_PORT] &= -grain.port_step;
	if (!grain.port_step)
		shape.bits[PROTOCOL] = 0;
	return shape;
}

static bool fits(struct shape tuple, struct shape rule)
{
	for (int field = 0; field < FIELDS; field++)
		if (tuple.bits[field] > rule.bits[field])
			return false;
	return true;
}

/* An IPv6 address has four times the bits, and tells little more. */
static int address_bits(const struct space *space, struct shape shape)
{
	return (shape.bits[SRC_ADDRESS] + shape.bits[DST_ADDRESS]) / address_words(space->rows);
}

static struct shape reserved_shape(const struct space *space, size_t index)
{
	struct shape shape = { { 0 } };

	shape.bits[reserved[index].field] =
		space->rows == IPV4_ROWS ? reserved[index].ipv4_bits : reserved[index].ipv6_bits;
	return shape;
}

/* A fine tuple fits few other rules, so these must not use up the space's tuples. */
static bool is_fine(struct shape shape)
{
	return (shape.bits[SRC_ADDRESS] | shape.bits[DST_ADDRESS]) % 8;
}

static bool in_use(const struct space *space, struct shape shape)
{
	for (uint32_t left = space->tuples; left; left &= left - 1)
		if (!memcmp(&space->shapes[__builtin_ctz(left)], &shape, sizeof(shape)))
			return true;
	return false;
}

static void offer_existing(const struct space *space, const struct entry *entry, struct shape fixed,
			   struct choice *best)
{
	for (uint32_t left = space->tuples; left; left &= left - 1) {
		int tuple = __builtin_ctz(left);

		if (!fits(space->shapes[tuple], fixed))
			continue;

		int crowd = chain_count(space, tuple, &entry->low);
		/* Favouring large tuples lets the small ones drain and close. */
		int doublings = 31 - __builtin_clz(space->tuple_rules[tuple]);
		int cost = (crowd ? COST_OF_KNOWN_KEY : 0) +
			   crowd / BLOCK_RULES * COST_OF_FULL_BLOCK - doublings -
			   address_bits(space, space->shapes[tuple]);

		if (cost < best->cost)
			*best = (struct choice){ .cost = cost, .tuple = tuple };
	}
}

static void offer_new(const struct space *space, struct shape shape, int cost, bool is_reserved,
		      struct choice *best)
{
	cost += COST_OF_NEW_TUPLE - address_bits(space, shape);
	if (cost < best->cost && !in_use(space, shape))
		*best = (struct choice){ cost, -1, shape, is_reserved };
}

static void offer_reserved(const struct space *space, struct shape fixed, struct choice *best)
{
	for (size_t i = 0; i < COUNT_OF(reserved); i++) {
		struct shape shape = reserved_shape(space, i);
		int port_bits = shape.bits[SRC_PORT] + shape.bits[DST_PORT];

		if (fits(shape, fixed))
			offer_new(space, shape, COST_OF_RESERVED - port_bits / 4, true, best);
	}
}

static void offer_own(const struct space *space, struct shape fixed, struct choice *best)
{
	int tuples = __builtin_popcount(space->tuples & ~space->reserved_tuples), fine = 0;

	if (tuples == FREE_TUPLES)
		return;
	for (uint32_t left = space->tuples; left; left &= left - 1)
		fine += is_fine(space->shapes[__builtin_ctz(left)]);
	for (size_t i = 0; i < COUNT_OF(grains); i++) {
		struct shape shape = coarsen(fixed, grains[i]);
		int cost = COST_OF_SCARCITY * tuples / (FREE_TUPLES - tuples);

		if (is_fine(shape))
			cost += COST_OF_FIRST_FINE + fine * fine / 3;
		if (grains[i].port_step)
			cost += grains[i].port_step == 16 ? COST_OF_PORTS : COST_OF_PORT_PREFIXES;
		offer_new(space, shape, cost, false, best);
	}
}

static void settle(struct space *space, struct entry *entry)
{
	struct choice best = { .cost = INT_MAX, .tuple = -1 };
	struct shape fixed = entry_shape(entry);

	offer_existing(space, entry, fixed, &best);
	offer_reserved(space, fixed, &best);
	offer_own(space, fixed, &best);
	if (best.tuple < 0) {
		best.tuple = space_open_tuple(space, best.shape);
		space->reserved_tuples &= ~(1u << best.tuple);
		space->reserved_tuples |= (uint32_t)best.is_reserved << best.tuple;
	}
	entry->reach.tuple = best.tuple;
	space_insert(space, entry);
}

void space_place(struct space *space, const struct vnf_rule *rule)
{
	struct entry entry = entry_from_rule(rule, space->rows);

	settle(space, &entry);
	for (int i = 0; i < REVISITS; i++)
		if (space_remove(space, space_next_id(space), &entry))
			settle(space, &entry);
}

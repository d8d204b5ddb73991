// SPDX-License-Identifier: BSD-2-Clause
/* A space's memory, and its books: which tuples are in use, and where each rule is. */
#include "classifier/space.h"

#include "base/options.h"

#define FIRST_BUCKET_BITS 4

/* Storage shrinks when it has room for over this many times its rules. */
#define MAX_SLACK 16

_Static_assert(VNF_CLASSIFIER_MAX_RULES * 2 <= SPARE_BITS, "a block can name any other");

/* Leaves the space as it was on failure. */
static int renew_storage(struct space *space, unsigned int bucket_bits)
{
	uint32_t count = 1u << bucket_bits, blocks = count + count / BLOCK_RULES;
	struct buckets buckets = { .shift = 32 - bucket_bits, .capacity = count, .unused = count };
	size_t filter_bytes = count * sizeof(*buckets.filters);
	struct vnf_table_options options = {
		.size = sizeof(options),
		/* Twice the need: a table that is at most half full always has room for a key. */
		.capacity = 2 * count,
		.key_size = sizeof(uint32_t),
		.value_size = sizeof(uint32_t),
		.seed = space->seed,
	};
	struct vnf_table *hashes;
	int err = pages_map(&buckets.memory,
			    filter_bytes + (size_t)blocks * block_bytes(space->rows), true)
			  ?: vnf_table_create(&options, &hashes);

	if (err) {
		pages_unmap(&buckets.memory);
		return err;
	}
	buckets.filters = buckets.memory.base;
	buckets.blocks = (char *)buckets.memory.base + filter_bytes;
	space->buckets = buckets;
	space->hashes = hashes;
	return 0;
}

int space_init(struct space *space, unsigned int rows, uint64_t seed)
{
	uint64_t secrets[(MAX_TUPLES + MAX_WORDS) / 2];
	int err = seed_expand(seed, secrets, sizeof(secrets) / sizeof(*secrets));

	*space = (struct space){ .rows = rows, .seed = seed };
	if (err)
		return err;
	memcpy(space->salts, secrets, sizeof(space->salts));
	memcpy(space->weights, secrets + MAX_TUPLES / 2, sizeof(space->weights));
	for (unsigned int w = 0; w < MAX_WORDS; w++)
		space->weights[w] |= 0x00010001; /* every half counts */
	return renew_storage(space, FIRST_BUCKET_BITS);
}

void space_free(struct space *space)
{
	pages_unmap(&space->buckets.memory);
	vnf_table_destroy(space->hashes);
}

bool space_has(const struct space *space, uint32_t id)
{
	return !vnf_table_lookup(space->hashes, &id, NULL);
}

size_t space_memory_bytes(const struct space *space)
{
	struct vnf_table_info info = { .size = sizeof(info) };

	vnf_table_get_info(space->hashes, &info);
	return space->buckets.memory.bytes + info.memory_bytes;
}

static void file_entry(struct space *space, const struct entry *entry)
{
	uint32_t id = rank_id(entry->reach.rank), hash = chain_insert(space, entry);

	vnf_table_insert(space->hashes, &id, &hash);
}

/* Moves the rules to the least storage that they half fill at most. A failure changes nothing. */
static int resize(struct space *space)
{
	unsigned int bits = FIRST_BUCKET_BITS;

	while (1u << bits < 2 * space->rules)
		bits++;

	struct space old = *space;
	struct entry entry;
	int err = renew_storage(space, bits);

	if (err)
		return err;
	for (uint32_t bucket = 0; bucket < bucket_count(&old.buckets); bucket++)
		for (struct cursor at = chain_start(&old, bucket); chain_next(&old, &at, &entry);)
			file_entry(space, &entry);
	space_free(&old);
	return 0;
}

int space_reserve(struct space *space)
{
	if (space->rules == space->buckets.capacity)
		return resize(space);
	/* Or space_next_id() would cross all the emptiness. There is room even if this fails. */
	if (space->buckets.capacity > MAX_SLACK * (space->rules + 1))
		resize(space);
	return 0;
}

void space_insert(struct space *space, const struct entry *entry)
{
	file_entry(space, entry);
	space->tuple_rules[entry->reach.tuple]++;
	space->tuples |= 1u << entry->reach.tuple;
	space->rules++;
}

bool space_remove(struct space *space, uint32_t id, struct entry *removed)
{
	uint32_t hash;

	if (vnf_table_delete(space->hashes, &id, &hash))
		return false;
	chain_remove(space, hash, id, removed);

	unsigned int tuple = removed->reach.tuple;

	if (!--space->tuple_rules[tuple])
		space->tuples &= ~(1u << tuple);
	space->rules--;
	return true;
}

uint32_t space_next_id(struct space *space)
{
	uint32_t id;

	while (!vnf_table_next(space->hashes, &space->cursor, &id, NULL))
		space->cursor = 0;
	return id;
}

unsigned int space_open_tuple(struct space *space, struct shape shape)
{
	unsigned int tuple = __builtin_ctz(~space->tuples);
	union key mask = shape_mask(shape, space->rows);

	space->tuples |= 1u << tuple;
	space->shapes[tuple] = shape;
	for (unsigned int w = 0; w < MAX_WORDS; w++)
		space->masks[w][tuple] = header_word(&mask, w);
	return tuple;
}

// SPDX-License-Identifier: BSD-2-Clause
/* The rules of one bucket: in order of rank, and packed, so that only the last block has room. */
#include "classifier/space.h"

static struct block *block_of(const struct space *space, uint32_t index)
{
	return block_at(&space->buckets, index, space->rows);
}

static void read_slot(const struct space *space, struct cursor at, struct entry *entry)
{
	*entry = (struct entry){ .rank = at.block->rank[at.slot],
				 .tuple = at.block->tuple[at.slot] };
	for (unsigned int r = 0; r < space->rows; r++) {
		entry->low.rows[r] = at.block->rows[r].low[at.slot];
		entry->span.rows[r] = at.block->rows[r].span[at.slot];
	}
}

static void write_slot(const struct space *space, struct cursor at, const struct entry *entry)
{
	at.block->rank[at.slot] = entry->rank;
	at.block->tuple[at.slot] = entry->tuple;
	for (unsigned int r = 0; r < space->rows; r++) {
		at.block->rows[r].low[at.slot] = entry->low.rows[r];
		at.block->rows[r].span[at.slot] = entry->span.rows[r];
	}
}

/* Past the last block, the cursor rests on that block's rank of 0. */
static void step(const struct space *space, struct cursor *at)
{
	if (++at->slot == BLOCK_RULES && at->block->next)
		*at = (struct cursor){ block_of(space, at->block->next), 0 };
}

static uint64_t rank_at(struct cursor at)
{
	return at.block->rank[at.slot];
}

struct cursor chain_start(const struct space *space, uint32_t bucket)
{
	return (struct cursor){ block_of(space, bucket), 0 };
}

bool chain_next(const struct space *space, struct cursor *cursor, struct entry *entry)
{
	if (!rank_at(*cursor))
		return false;
	read_slot(space, *cursor, entry);
	step(space, cursor);
	return true;
}

static bool has_key(const struct space *space, struct cursor at, unsigned int tuple,
		    const union key *key)
{
	const row_t none = { 0 };
	row_t differs = none;

	if (at.block->tuple[at.slot] != tuple)
		return false;
	for (unsigned int r = 0; r < space->rows; r++)
		differs |= (at.block->rows[r].low[at.slot] ^ key->rows[r]) &
			   space->tuple_masks[tuple].rows[r];
	return !memcmp(&differs, &none, sizeof(none));
}

unsigned int chain_count(const struct space *space, unsigned int tuple, const union key *key,
			 unsigned int limit)
{
	uint32_t hash = space_hash(space, tuple, key), bucket = BUCKET_OF(&space->buckets, hash);
	unsigned int count = 0, seen = 0;

	if (FILTER_BITS(1u, hash) & ~space->buckets.filters[bucket])
		return 0;
	for (struct cursor at = chain_start(space, bucket); rank_at(at); step(space, &at)) {
		if (++seen > limit)
			return limit;
		count += has_key(space, at, tuple, key);
	}
	return count;
}

static uint32_t take_block(struct space *space)
{
	struct buckets *buckets = &space->buckets;
	uint32_t index = buckets->free;

	if (!index)
		return buckets->unused++;
	buckets->free = block_of(space, index)->next;
	block_of(space, index)->next = 0;
	return index;
}

/* Renews each next_rank, and frees the last block if it has become empty. */
static void relink(struct space *space, uint32_t bucket)
{
	for (struct block *block = block_of(space, bucket), *next; block->next; block = next) {
		next = block_of(space, block->next);
		block->next_rank = next->rank[0];
		if (!block->next_rank) {
			next->next = space->buckets.free;
			space->buckets.free = block->next;
			block->next = 0;
			return;
		}
	}
}

uint32_t chain_insert(struct space *space, const struct entry *entry)
{
	uint32_t hash = space_hash(space, entry->tuple, &entry->low);
	uint32_t bucket = BUCKET_OF(&space->buckets, hash);
	struct cursor at = chain_start(space, bucket);
	struct entry carried = *entry, displaced;

	while (at.block->next_rank > entry->rank)
		at.block = block_of(space, at.block->next);
	for (; rank_at(at); step(space, &at)) {
		if (rank_at(at) > carried.rank)
			continue;
		read_slot(space, at, &displaced);
		write_slot(space, at, &carried);
		carried = displaced;
	}
	if (at.slot == BLOCK_RULES) {
		at.block->next = take_block(space);
		at = chain_start(space, at.block->next);
	}
	write_slot(space, at, &carried);
	relink(space, bucket);
	space->buckets.filters[bucket] |= FILTER_BITS(1u, hash);
	return hash;
}

unsigned int chain_remove(struct space *space, uint32_t hash, uint32_t id)
{
	uint32_t bucket = BUCKET_OF(&space->buckets, hash), filter = 0;
	struct cursor from = chain_start(space, bucket), to = from;
	unsigned int tuple = 0;
	struct entry entry;

	while (chain_next(space, &from, &entry)) {
		if (rank_id(entry.rank) == id) {
			tuple = entry.tuple;
			continue;
		}
		hash = space_hash(space, entry.tuple, &entry.low);
		filter |= FILTER_BITS(1u, hash);
		write_slot(space, to, &entry);
		step(space, &to);
	}
	write_slot(space, to, &(struct entry){ 0 });
	relink(space, bucket);
	space->buckets.filters[bucket] = filter;
	return tuple;
}

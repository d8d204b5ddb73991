// SPDX-License-Identifier: BSD-2-Clause
/* The rules of one bucket: in order of rank, and packed, so that only the last block has room. */
#include "classifier/space.h"

#define LONG_CHAIN 64

static struct block *block_of(const struct space *space, uint32_t index)
{
	return block_at(&space->buckets, index, space->rows);
}

static void set_next(struct block *block, uint32_t next)
{
	block->low[0][0][WORD_PROTOCOL] ^= block_next(block) ^ next;
}

static void read_slot(const struct space *space, struct cursor at, struct entry *entry)
{
	*entry = (struct entry){ .reach = at.block->reach[at.slot] };
	for (unsigned int r = 0; r < space->rows; r++)
		entry->low.rows[r] = at.block->low[r][at.slot];
	entry->low.words[WORD_PROTOCOL] &= ~SPARE_BITS;
}

static void write_slot(const struct space *space, struct cursor at, const struct entry *entry)
{
	uint32_t next = block_next(at.block);

	at.block->reach[at.slot] = entry->reach;
	for (unsigned int r = 0; r < space->rows; r++)
		at.block->low[r][at.slot] = entry->low.rows[r];
	set_next(at.block, next);
}

/* At the end of a full chain, the cursor rests just past the last slot. */
static void step(const struct space *space, struct cursor *at)
{
	if (++at->slot == BLOCK_RULES && block_next(at->block))
		*at = chain_start(space, block_next(at->block));
}

static uint64_t rank_at(struct cursor at)
{
	return at.slot < BLOCK_RULES ? at.block->reach[at.slot].rank : 0;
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
	union key difference = { 0 };

	if (at.block->reach[at.slot].tuple != tuple)
		return false;
	for (unsigned int r = 0; r < space->rows; r++)
		difference.rows[r] = at.block->low[r][at.slot] ^ key->rows[r];
	for (unsigned int w = 0; w < key_words(space->rows); w++)
		if (header_word(&difference, w) & space->masks[w][tuple])
			return false;
	return true;
}

unsigned int chain_count(const struct space *space, unsigned int tuple, const union key *key)
{
	uint32_t hash = space_hash(space, tuple, key), bucket = BUCKET_OF(&space->buckets, hash);
	unsigned int count = 0, seen = 0;

	if (FILTER_BITS(1u, hash) & ~space->buckets.filters[bucket])
		return 0;
	for (struct cursor at = chain_start(space, bucket); rank_at(at); step(space, &at)) {
		if (++seen > LONG_CHAIN)
			return LONG_CHAIN;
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
	buckets->free = block_next(block_of(space, index));
	set_next(block_of(space, index), 0);
	return index;
}

/* Frees the chain's last block if it has become empty. */
static void trim(struct space *space, uint32_t bucket)
{
	for (struct block *block = block_of(space, bucket), *next; block_next(block);
	     block = next) {
		next = block_of(space, block_next(block));
		if (!next->reach[0].rank) {
			set_next(next, space->buckets.free);
			space->buckets.free = block_next(block);
			set_next(block, 0);
			return;
		}
	}
}

uint32_t chain_insert(struct space *space, const struct entry *entry)
{
	uint32_t hash = space_hash(space, entry->reach.tuple, &entry->low);
	uint32_t bucket = BUCKET_OF(&space->buckets, hash);
	struct cursor at = chain_start(space, bucket);
	struct entry carried = *entry, displaced;

	for (; rank_at(at); step(space, &at)) {
		if (rank_at(at) > carried.reach.rank)
			continue;
		read_slot(space, at, &displaced);
		write_slot(space, at, &carried);
		carried = displaced;
	}
	if (at.slot == BLOCK_RULES) {
		set_next(at.block, take_block(space));
		at = chain_start(space, block_next(at.block));
	}
	write_slot(space, at, &carried);
	space->buckets.filters[bucket] |= FILTER_BITS(1u, hash);
	return hash;
}

/* A long chain keeps its filter, as a stale bit costs less than hashing all its rules. */
static void renew_filter(struct space *space, uint32_t bucket)
{
	uint32_t filter = 0, seen = 0;
	struct entry entry;

	for (struct cursor at = chain_start(space, bucket); chain_next(space, &at, &entry);) {
		uint32_t hash = space_hash(space, entry.reach.tuple, &entry.low);

		if (++seen > LONG_CHAIN)
			return;
		filter |= FILTER_BITS(1u, hash);
	}
	space->buckets.filters[bucket] = filter;
}

void chain_remove(struct space *space, uint32_t hash, uint32_t id, struct entry *removed)
{
	uint32_t bucket = BUCKET_OF(&space->buckets, hash);
	struct cursor to = chain_start(space, bucket);
	struct entry entry;

	while (rank_id(rank_at(to)) != id)
		step(space, &to);

	struct cursor from = to;

	chain_next(space, &from, removed);
	for (; chain_next(space, &from, &entry); step(space, &to))
		write_slot(space, to, &entry);
	write_slot(space, to, &(struct entry){ 0 });
	trim(space, bucket);
	renew_filter(space, bucket);
}

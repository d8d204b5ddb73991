/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The rules of one address family, as a tuple space.
 *
 * A header is a key of 16-bit lanes, and a rule is a range in each lane: that covers prefixes,
 * ports and protocols alike. A tuple is a mask over the key. A rule can live in any tuple whose
 * mask keeps only bits that the rule fixes, so a few tuples serve hundreds of prefix lengths.
 *
 * All tuples share one hash table. Each bucket is a small Bloom filter of its masked keys and a
 * chain of blocks, each of four rules, best first. A lookup hashes the header under every mask,
 * tests the filters, and compares the header with whole rules in the few buckets that remain. So
 * the hash and the choice of tuples decide the speed, but never the answer.
 */
#pragma once

#include <stdbool.h>
#include <string.h>

#include <vnf/classifier.h>
#include <vnf/table.h>

#include "base/pages.h"

#define SPACE_INLINE static inline __attribute__((always_inline))

#define ROW_LANES 8
#define IPV4_ROWS 1
#define IPV6_ROWS 3
#define MAX_LANES (IPV6_ROWS * ROW_LANES)
#define MAX_WORDS (sizeof(struct vnf_header) / sizeof(uint32_t))
#define MAX_TUPLES 32
#define BLOCK_RULES 4

/* The lanes follow struct vnf_header. */
enum {
	LANE_SRC_PORT,
	LANE_DST_PORT,
	LANE_PROTOCOL,
	LANE_RESERVED,
	LANE_ADDRESSES
};

typedef uint16_t row_t __attribute__((vector_size(ROW_LANES * sizeof(uint16_t))));

union key {
	row_t rows[IPV6_ROWS];
	uint16_t lanes[MAX_LANES];
	uint32_t words[MAX_LANES / 2];
};

/* A rule outside a block. It matches if key - low <= span in every lane. */
struct entry {
	union key low, span;
	uint64_t rank; /* the priority, then the inverted id: the highest wins, and 0 is no rule */
	unsigned int tuple;
};

/* A zeroed block is empty: no key has 0 in the protocol lane, which also holds the family. */
struct block {
	uint64_t rank[BLOCK_RULES + 1]; /* the last stays 0, for "none of them" */
	uint64_t next_rank;		/* the best in the next block, or 0 */
	uint32_t next;
	uint8_t tuple[BLOCK_RULES];
	struct {
		_Alignas(64) row_t low[BLOCK_RULES];
		row_t span[BLOCK_RULES];
	} rows[];
};

struct buckets {
	uint32_t *filters;
	char *blocks;	    /* first the head of each chain, then spare ones */
	unsigned int shift; /* takes a mixed hash to a bucket */
	uint32_t capacity;  /* in rules; the spare blocks suffice however these fall */
	uint32_t unused;    /* the first block that was never used */
	uint32_t free;	    /* a list of used ones, or 0 */
	struct pages memory;
};

struct space {
	/* By word and then by tuple, so that one vector hashes a header for many tuples. */
	_Alignas(64) uint32_t masks[MAX_WORDS][MAX_TUPLES];
	uint32_t salts[MAX_TUPLES];
	uint32_t weights[MAX_WORDS];
	uint32_t tuples; /* a bit for each that is in use */
	unsigned int rows;
	struct buckets buckets;

	uint32_t rules;
	uint32_t tuple_rules[MAX_TUPLES];
	union key tuple_masks[MAX_TUPLES];
	struct vnf_table *hashes; /* of each rule, by id */
};

SPACE_INLINE unsigned int words_in(unsigned int rows)
{
	return rows == IPV4_ROWS ? ROW_LANES / 2 : MAX_WORDS;
}

/* Puts the lanes of addresses in host order. The first row starts with four others. */
SPACE_INLINE row_t swap_bytes(row_t row, bool first)
{
#ifdef __SSSE3__
	typedef uint8_t bytes_t __attribute__((vector_size(sizeof(row_t))));

	if (first)
		return (row_t)__builtin_shufflevector((bytes_t)row, (bytes_t)row, 0, 1, 2, 3, 4, 5,
						      6, 7, 9, 8, 11, 10, 13, 12, 15, 14);
#endif
	const row_t addresses = { 0, 0, 0, 0, 0xffff, 0xffff, 0xffff, 0xffff };
	row_t swapped = row << 8 | row >> 8;

	return first ? (swapped & addresses) | (row & ~addresses) : swapped;
}

/* Sets only the first `rows` rows. */
SPACE_INLINE void key_load(union key *key, const struct vnf_header *header, unsigned int rows)
{
	for (unsigned int r = 0; r < rows; r++) {
		size_t left = sizeof(*header) - r * sizeof(row_t);
		row_t row = { 0 };

		memcpy(&row, (const char *)header + r * sizeof(row),
		       left < sizeof(row) ? left : sizeof(row));
		key->rows[r] = swap_bytes(row, r == 0);
	}
}

/* The dot product of two pairs of signed lanes, which vector units have as one instruction. */
SPACE_INLINE uint32_t dot_pair(uint32_t a, uint32_t b)
{
	return (uint32_t)((int16_t)a * (int16_t)b) + (int16_t)(a >> 16) * (int16_t)(b >> 16);
}

SPACE_INLINE uint32_t space_hash(const struct space *space, unsigned int tuple,
				 const union key *key)
{
	uint32_t hash = space->salts[tuple];

	for (unsigned int w = 0; w < words_in(space->rows); w++)
		hash += dot_pair(key->words[w] & space->masks[w][tuple], space->weights[w]);
	return hash;
}

/* Macros, because they serve both scalars and vectors. `one` is 1 in the same type as `hash`. */
#define BUCKET_OF(buckets, hash) ((hash)*0x9e3779b1u >> (buckets)->shift)
#define FILTER_MIX(hash) ((hash)*0x85ebca6bu)
#define FILTER_BITS(one, hash) \
	((one) << (FILTER_MIX(hash) >> 27) | (one) << (FILTER_MIX(hash) >> 22 & 31))

SPACE_INLINE uint32_t bucket_count(const struct buckets *buckets)
{
	return 1u << (32 - buckets->shift);
}

SPACE_INLINE size_t block_bytes(unsigned int rows)
{
	return sizeof(struct block) + rows * sizeof(((struct block *)0)->rows[0]);
}

SPACE_INLINE struct block *block_at(const struct buckets *buckets, size_t index, unsigned int rows)
{
	return (struct block *)(buckets->blocks + index * block_bytes(rows));
}

/* The first rule of the block that matches, or BLOCK_RULES. */
SPACE_INLINE unsigned int block_match(const struct block *block, const union key *key,
				      unsigned int rows)
{
	typedef uint64_t halves_t __attribute__((vector_size(sizeof(row_t))));
	unsigned int matches = 1 << BLOCK_RULES;

#pragma GCC unroll 4
	for (unsigned int i = 0; i < BLOCK_RULES; i++) {
		halves_t outside = { 0 };

		for (unsigned int r = 0; r < rows; r++)
			outside |= (halves_t)(key->rows[r] - block->rows[r].low[i] >
					      block->rows[r].span[i]);
		matches |= !(outside[0] | outside[1]) << i;
	}
	return __builtin_ctz(matches);
}

/* entry.c */

/* The rule must be valid, and `family` not VNF_ANY_FAMILY. */
void entry_from_rule(struct entry *entry, const struct vnf_rule *rule, enum vnf_family family);

/* The bits of a key that are the same in every header that the entry matches. */
void entry_fixed_bits(const struct entry *entry, union key *bits);

SPACE_INLINE uint32_t rank_id(uint64_t rank)
{
	return ~(uint32_t)rank;
}

/* chain.c */

struct cursor {
	struct block *block;
	unsigned int slot;
};

struct cursor chain_start(const struct space *space, uint32_t bucket);

/* Copies out the rule at the cursor and steps past it, or returns false at the end. */
bool chain_next(const struct space *space, struct cursor *cursor, struct entry *entry);

/* How many rules have this key under this tuple. Gives up, with `limit`, on a longer chain. */
unsigned int chain_count(const struct space *space, unsigned int tuple, const union key *key,
			 unsigned int limit);

/* Files the entry under its tuple, and returns its hash. */
uint32_t chain_insert(struct space *space, const struct entry *entry);

/* The rule must be there. Returns its tuple. */
unsigned int chain_remove(struct space *space, uint32_t hash, uint32_t id);

/* space.c */

int space_init(struct space *space, unsigned int rows, uint64_t seed);
void space_free(struct space *space);
bool space_has(const struct space *space, uint32_t id);
size_t space_memory_bytes(const struct space *space);

/* Makes room for one more rule, so that space_insert() cannot fail. */
int space_reserve(struct space *space);
void space_insert(struct space *space, const struct entry *entry);
bool space_remove(struct space *space, uint32_t id);

/* Takes a free tuple into use. It is freed again with its last rule. */
unsigned int space_open_tuple(struct space *space, const union key *mask);

/* place.c */

/* Chooses a tuple for the entry and inserts it. Needs a space_reserve() first. */
void space_place(struct space *space, struct entry *entry);

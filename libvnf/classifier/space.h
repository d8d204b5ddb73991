/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The rules of one address family, as a tuple space.
 *
 * A tuple is a mask over a header. A rule can live in any tuple whose mask keeps only bits that the
 * rule fixes, so a few tuples serve hundreds of combinations of prefix lengths.
 *
 * All tuples share one hash table. Each bucket is a small Bloom filter of its masked keys and a
 * chain of blocks of rules, best first. A lookup hashes the header under every mask, tests the
 * filters, and compares the header with whole rules in the few buckets that remain. So the hash and
 * the choice of tuples decide the speed, but never the answer.
 */
#pragma once

#include <vnf/table.h>

#include "base/pages.h"
#include "classifier/rule.h"

#define MAX_TUPLES 32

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

	uint64_t seed; /* the caller's, or 0 */
	uint32_t rules;

	uint32_t reserved_tuples; /* those that place.c opened from its reserve */
	uint32_t tuple_rules[MAX_TUPLES];
	struct shape shapes[MAX_TUPLES];
	struct vnf_table *hashes; /* of each rule, by id */
	uint64_t cursor;	  /* in `hashes`, for space_next_id() */
};

/* The dot product of two pairs of signed halves, which vector units have as one instruction. */
CLASSIFIER_INLINE uint32_t dot_pair(uint32_t a, uint32_t b)
{
	return (uint32_t)((int16_t)a * (int16_t)b) + (int16_t)(a >> 16) * (int16_t)(b >> 16);
}

/* Hashes and masks work on the words of struct vnf_header, so a lookup need not wait for its key.
 */
CLASSIFIER_INLINE uint32_t header_word(const union key *key, unsigned int word)
{
	if (word == WORD_PORTS)
		return key->words[word];
	return __builtin_bswap32(key->words[word]);
}

CLASSIFIER_INLINE uint32_t space_hash(const struct space *space, unsigned int tuple,
				      const union key *key)
{
	uint32_t hash = space->salts[tuple];

	for (unsigned int w = 0; w < key_words(space->rows); w++)
		hash += dot_pair(header_word(key, w) & space->masks[w][tuple], space->weights[w]);
	return hash;
}

/* Macros, because they serve both scalars and vectors. `one` is 1 in the same type as `hash`. */
#define BUCKET_OF(buckets, hash) ((hash) * 0x9e3779b1u >> (buckets)->shift)
#define FILTER_MIX(hash) ((hash) * 0x85ebca6bu)
#define FILTER_BITS(one, hash) \
	((one) << (FILTER_MIX(hash) >> 27) | (one) << (FILTER_MIX(hash) >> 22 & 31))

CLASSIFIER_INLINE uint32_t bucket_count(const struct buckets *buckets)
{
	return 1u << (32 - buckets->shift);
}

CLASSIFIER_INLINE struct block *block_at(const struct buckets *buckets, size_t index,
					 unsigned int rows)
{
	return (struct block *)(buckets->blocks + index * block_bytes(rows));
}

/* chain.c */

struct cursor {
	struct block *block;
	unsigned int slot;
};

struct cursor chain_start(const struct space *space, uint32_t bucket);

/* Copies out the rule at the cursor and steps past it, or returns false at the end. */
bool chain_next(const struct space *space, struct cursor *cursor, struct entry *entry);

/* How many rules have this key under this tuple. Gives up, with a high count, on a long chain. */
unsigned int chain_count(const struct space *space, unsigned int tuple, const union key *key);

/* Files the entry under its tuple, and returns its hash. */
uint32_t chain_insert(struct space *space, const struct entry *entry);

/* The rule must be there. */
void chain_remove(struct space *space, uint32_t hash, uint32_t id, struct entry *removed);

/* space.c */

int space_init(struct space *space, unsigned int rows, uint64_t seed);
void space_free(struct space *space);
bool space_has(const struct space *space, uint32_t id);
size_t space_memory_bytes(const struct space *space);

/* Makes room for one more rule, so that space_insert() cannot fail. */
int space_reserve(struct space *space);
void space_insert(struct space *space, const struct entry *entry);
bool space_remove(struct space *space, uint32_t id, struct entry *removed);

/* Goes round and round the rules, of which there must be one. */
uint32_t space_next_id(struct space *space);

/* Takes a free tuple into use. It is freed again with its last rule. */
unsigned int space_open_tuple(struct space *space, struct shape shape);

/* place.c */

/* Chooses a tuple for the rule and inserts it; may move a few others. Needs space_reserve(). */
void space_place(struct space *space, const struct vnf_rule *rule);

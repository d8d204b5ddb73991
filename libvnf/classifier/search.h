/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The lookups, compiled once by each search_*.c, which first defines WIDTH and `words_t`, a vector
 * of that many 32-bit words, and then supplies the four functions declared here.
 *
 * A single lookup puts a tuple in each word of the vector. A burst puts a header in each, and then
 * works through a queue of blocks with no branch that depends on the data.
 */
#pragma once

#include "classifier/internal.h"

/* dot_pair() of each word with `weights`. */
SPACE_INLINE words_t dot_pairs(words_t words, uint32_t weights);

/* Of the words that have a bit in `active`, those whose bucket's filter has all their `bits`. */
SPACE_INLINE uint32_t test_filters(const uint32_t *filters, words_t buckets, words_t bits,
				   uint32_t active);

/* Stores the chosen words side by side, and returns how many. May write a whole vector. */
SPACE_INLINE unsigned int store_chosen(uint32_t *to, words_t words, uint32_t chosen);

/* As block_match(). */
SPACE_INLINE unsigned int first_match(const struct block *block, const union key *key,
				      unsigned int rows);

/* A visit is a block's index and a header's place in the burst, in one word. */
#define QUEUE_SIZE (CLASSIFIER_BURST * MAX_TUPLES)

struct burst {
	_Alignas(64) uint32_t words[MAX_WORDS][CLASSIFIER_BURST];
	uint32_t places[CLASSIFIER_BURST];
	union key keys[CLASSIFIER_BURST];
	uint64_t best[CLASSIFIER_BURST];
	uint32_t queue[QUEUE_SIZE + WIDTH];
};

SPACE_INLINE words_t load_words(const uint32_t *from)
{
	words_t words;

	memcpy(&words, from, sizeof(words));
	return words;
}

SPACE_INLINE words_t repeat(uint32_t word)
{
	return (words_t){ 0 } + word;
}

SPACE_INLINE uint64_t better(uint64_t best, const struct block *block, const union key *key,
			     unsigned int rows)
{
	uint64_t rank = block->rank[first_match(block, key, rows)];

	return rank > best ? rank : best;
}

SPACE_INLINE uint32_t lookup_in(const struct space *space, const struct vnf_header *header,
				unsigned int rows)
{
	uint32_t buckets[MAX_TUPLES], passed = 0;
	uint64_t best = 0;
	union key key;

	key_load(&key, header, rows);
	for (unsigned int first = 0; first < MAX_TUPLES && space->tuples >> first; first += WIDTH) {
		words_t hash = load_words(&space->salts[first]);

#pragma GCC unroll 10
		for (unsigned int w = 0; w < words_in(rows); w++)
			hash += dot_pairs(load_words(&space->masks[w][first]) & key.words[w],
					  space->weights[w]);

		words_t bucket = BUCKET_OF(&space->buckets, hash);

		memcpy(&buckets[first], &bucket, sizeof(bucket));
		passed |= test_filters(space->buckets.filters, bucket, FILTER_BITS(repeat(1), hash),
				       space->tuples >> first & ((1u << WIDTH) - 1))
			  << first;
	}
	for (; passed; passed &= passed - 1) {
		const struct block *block;
		uint32_t index = buckets[__builtin_ctz(passed)];

		do {
			block = block_at(&space->buckets, index, rows);
			best = better(best, block, &key, rows);
			index = block->next;
		} while (block->next_rank > best);
	}
	return rank_id(best);
}

static uint32_t lookup(const struct vnf_classifier *classifier, const struct vnf_header *header)
{
	if (header->family == VNF_IPV4)
		return lookup_in(&classifier->ipv4, header, IPV4_ROWS);
	if (header->family == VNF_IPV6)
		return lookup_in(&classifier->ipv6, header, IPV6_ROWS);
	return VNF_NO_MATCH;
}

/* Takes in the headers of one family, and returns how many there are. */
SPACE_INLINE unsigned int collect(struct burst *burst, const struct vnf_header *headers,
				  size_t count, enum vnf_family family, unsigned int rows)
{
	unsigned int taken = 0;

	for (size_t i = 0; i < count; i++) {
		key_load(&burst->keys[i], &headers[i], rows);
#pragma GCC unroll 10
		for (unsigned int w = 0; w < words_in(rows); w++)
			burst->words[w][taken] = burst->keys[i].words[w];
		burst->places[taken] = i;
		taken += headers[i].family == family;
	}
	return taken;
}

/* Queues a visit for each header and tuple that pass the filter, and returns how many. */
SPACE_INLINE unsigned int filter_burst(const struct space *space, struct burst *burst,
				       unsigned int count, unsigned int rows)
{
	const struct buckets buckets = space->buckets;
	unsigned int queued = 0;

	for (unsigned int first = 0; first < count; first += WIDTH) {
		uint32_t active = (1u << (count - first < WIDTH ? count - first : WIDTH)) - 1;
		words_t places = load_words(&burst->places[first]), words[MAX_WORDS];

#pragma GCC unroll 10
		for (unsigned int w = 0; w < words_in(rows); w++)
			words[w] = load_words(&burst->words[w][first]);
		for (uint32_t left = space->tuples; left; left &= left - 1) {
			unsigned int tuple = __builtin_ctz(left);
			words_t hash = repeat(space->salts[tuple]);

#pragma GCC unroll 10
			for (unsigned int w = 0; w < words_in(rows); w++)
				hash += dot_pairs(words[w] & space->masks[w][tuple],
						  space->weights[w]);

			words_t bucket = BUCKET_OF(&buckets, hash);
			uint32_t passed = test_filters(buckets.filters, bucket,
						       FILTER_BITS(repeat(1), hash), active);

			queued += store_chosen(&burst->queue[queued],
					       bucket * CLASSIFIER_BURST + places, passed);
		}
	}
	return queued;
}

/* A visit queues at most one more, so the ring never overflows. */
SPACE_INLINE void visit_blocks(const struct space *space, struct burst *burst, size_t queued,
			       unsigned int rows)
{
	const struct buckets buckets = space->buckets;

	for (size_t done = 0; done < queued; done++) {
		uint32_t visit = burst->queue[done % QUEUE_SIZE], place = visit % CLASSIFIER_BURST;
		const struct block *block = block_at(&buckets, visit / CLASSIFIER_BURST, rows);
		uint64_t best = better(burst->best[place], block, &burst->keys[place], rows);

		burst->best[place] = best;
		burst->queue[queued % QUEUE_SIZE] = block->next * CLASSIFIER_BURST + place;
		queued += block->next_rank > best;
	}
}

SPACE_INLINE unsigned int search_family(const struct space *space, struct burst *burst,
					const struct vnf_header *headers, size_t count,
					enum vnf_family family, unsigned int rows)
{
	unsigned int taken = collect(burst, headers, count, family, rows);

	visit_blocks(space, burst, filter_burst(space, burst, taken, rows), rows);
	return taken;
}

static void lookup_burst(const struct vnf_classifier *classifier, const struct vnf_header *headers,
			 size_t count, uint32_t *ids)
{
	struct burst burst;

	memset(burst.best, 0, sizeof(burst.best));
	if (search_family(&classifier->ipv4, &burst, headers, count, VNF_IPV4, IPV4_ROWS) < count)
		search_family(&classifier->ipv6, &burst, headers, count, VNF_IPV6, IPV6_ROWS);
	for (size_t i = 0; i < count; i++)
		ids[i] = rank_id(burst.best[i]);
}

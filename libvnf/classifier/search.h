/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The lookups, compiled once by each search_*.c, which first defines WIDTH and `words_t`, a vector
 * of that many 32-bit words, and then supplies the functions declared here.
 *
 * A single lookup puts a tuple in each word of the vector. A burst puts a header in each, and then
 * works through a queue of blocks with no branch that depends on the data.
 */
#pragma once

#include "classifier/internal.h"

/* dot_pair() of each word with `weights`. */
CLASSIFIER_INLINE words_t dot_pairs(words_t words, uint32_t weights);

/* Of the words that have a bit in `active`, those whose bucket's filter has all their `bits`. */
CLASSIFIER_INLINE uint32_t test_filters(const uint32_t *filters, words_t buckets, words_t bits,
					uint32_t active);

/* A bit for each word that is not 0. */
CLASSIFIER_INLINE uint32_t nonzero(words_t words);

/* Stores the chosen words side by side, and returns how many. May write a whole vector. */
CLASSIFIER_INLINE unsigned int store_chosen(uint32_t *to, words_t words, uint32_t chosen);

/* As key_load(). */
CLASSIFIER_INLINE void load_key(union key *key, const struct vnf_header *header, unsigned int rows);

/* As block_match(). */
CLASSIFIER_INLINE uint64_t match(const struct block *block, const union key *key,
				 unsigned int rows);

/* Blocks of up to this size in all stay in a core's own cache, where prefetching only costs. */
#define CACHED_BYTES (768 << 10)

/* A visit is a block's index and a header's place in the burst, in one word. */
#define QUEUE_SIZE (CLASSIFIER_BURST * MAX_TUPLES)

struct burst {
	_Alignas(64) uint32_t words[MAX_WORDS][CLASSIFIER_BURST];
	uint32_t places[CLASSIFIER_BURST];
	union key keys[CLASSIFIER_BURST];
	uint64_t best[CLASSIFIER_BURST];
	uint32_t queue[QUEUE_SIZE + WIDTH];
};

CLASSIFIER_INLINE words_t load_words(const uint32_t *from)
{
	words_t words;

	memcpy(&words, from, sizeof(words));
	return words;
}

CLASSIFIER_INLINE uint32_t word_of(const struct vnf_header *header, unsigned int index)
{
	uint32_t word;

	memcpy(&word, (const char *)header + index * sizeof(word), sizeof(word));
	return word;
}

/* A bit for each of the first `count` words of a vector. */
CLASSIFIER_INLINE uint32_t first_words(size_t count)
{
	return (1u << (count < WIDTH ? count : WIDTH)) - 1;
}

CLASSIFIER_INLINE words_t repeat(uint32_t word)
{
	return (words_t){ 0 } + word;
}

CLASSIFIER_INLINE uint32_t lookup_in(const struct space *space, const struct vnf_header *header,
				     unsigned int rows)
{
	uint32_t buckets[MAX_TUPLES], passed = 0;
	uint64_t best = 0;
	union key key;

	load_key(&key, header, rows);
	for (unsigned int first = 0; first < MAX_TUPLES && space->tuples >> first; first += WIDTH) {
		words_t hash = load_words(&space->salts[first]);

#pragma GCC unroll 10
		for (unsigned int w = 0; w < key_words(rows); w++)
			hash += dot_pairs(load_words(&space->masks[w][first]) & word_of(header, w),
					  space->weights[w]);

		words_t bucket = BUCKET_OF(&space->buckets, hash);

		memcpy(&buckets[first], &bucket, sizeof(bucket));
		passed |= test_filters(space->buckets.filters, bucket, FILTER_BITS(repeat(1), hash),
				       space->tuples >> first & first_words(WIDTH))
			  << first;
	}
	for (; passed; passed &= passed - 1) {
		const struct block *block;
		uint32_t index = buckets[__builtin_ctz(passed)];

		do {
			block = block_at(&space->buckets, index, rows);
			best = higher_rank(best, match(block, &key, rows));
		} while ((index = block_onward(block, best)));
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

/* Takes in the headers of one family, and returns how many there are. IPv4 comes first. */
CLASSIFIER_INLINE unsigned int collect(struct burst *burst, const struct vnf_header *headers,
				       size_t count, enum vnf_family family, unsigned int rows)
{
	unsigned int taken = 0;

	for (size_t i = 0; i < count; i++) {
		load_key(&burst->keys[i], &headers[i], rows);
#pragma GCC unroll 10
		for (unsigned int w = 0; w < key_words(rows); w++)
			burst->words[w][taken] = word_of(&headers[i], w);
		if (family == VNF_IPV4)
			burst->best[i] = 0;
		burst->places[taken] = i;
		taken += headers[i].family == family;
	}
	return taken;
}

/* Queues a visit for each header and tuple that pass the filter, and returns how many. */
CLASSIFIER_INLINE unsigned int filter_burst(const struct space *space, struct burst *burst,
					    unsigned int count, unsigned int rows)
{
	const struct buckets buckets = space->buckets;
	unsigned int queued = 0;

	for (unsigned int first = 0; first < count; first += WIDTH) {
		uint32_t active = first_words(count - first);
		words_t places = load_words(&burst->places[first]), words[MAX_WORDS];

#pragma GCC unroll 10
		for (unsigned int w = 0; w < key_words(rows); w++)
			words[w] = load_words(&burst->words[w][first]);
		for (uint32_t left = space->tuples; left; left &= left - 1) {
			unsigned int tuple = __builtin_ctz(left);
			words_t hash = repeat(space->salts[tuple]);

#pragma GCC unroll 10
			for (unsigned int w = 0; w < key_words(rows); w++)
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

CLASSIFIER_INLINE const struct block *block_of_visit(const struct buckets *buckets, uint32_t visit,
						     unsigned int rows)
{
	return block_at(buckets, visit / CLASSIFIER_BURST, rows);
}

/* Drops the visits to block 0, which stands for none, and returns how many are left. */
CLASSIFIER_INLINE size_t compact(uint32_t *queue, size_t queued)
{
	size_t kept = 0;

	for (size_t first = 0; first < queued; first += WIDTH) {
		words_t visits = load_words(&queue[first]);

		kept += store_chosen(&queue[kept], visits,
				     nonzero(visits / CLASSIFIER_BURST) &
					     first_words(queued - first));
	}
	return kept;
}

/*
 * Visits the queued blocks, then the next block of each chain that may still hold a better rule,
 * and so on. Compacting in the same loop would make each visit wait for the one before.
 */
CLASSIFIER_INLINE void visit_blocks(const struct space *space, struct burst *burst, size_t queued,
				    unsigned int rows)
{
	const struct buckets buckets = space->buckets;

	for (; queued; queued = compact(burst->queue, queued)) {
		if (space->rules * block_bytes(rows) > CACHED_BYTES)
			for (size_t i = 0; i < queued; i++)
				__builtin_prefetch(block_of_visit(&buckets, burst->queue[i], rows));
		for (size_t i = 0; i < queued; i++) {
			size_t place = burst->queue[i] % CLASSIFIER_BURST;
			const struct block *block = block_of_visit(&buckets, burst->queue[i], rows);
			uint64_t best = higher_rank(burst->best[place],
						    match(block, &burst->keys[place], rows));

			burst->best[place] = best;
			burst->queue[i] = block_onward(block, best) * CLASSIFIER_BURST + place;
		}
	}
}

CLASSIFIER_INLINE unsigned int search_family(const struct space *space, struct burst *burst,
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

	if (search_family(&classifier->ipv4, &burst, headers, count, VNF_IPV4, IPV4_ROWS) < count)
		search_family(&classifier->ipv6, &burst, headers, count, VNF_IPV6, IPV6_ROWS);
	for (size_t i = 0; i < count; i++)
		ids[i] = rank_id(burst.best[i]);
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * The exact-match cache: direct-mapped, one cache line to an entry. An entry counts only in the
 * generation of the rules that wrote it, so a change of the rules costs the cache nothing.
 */
#include "classifier/internal.h"

#include <errno.h>
#include <stdlib.h>

#include "base/options.h"
#include "table/layout.h"

#define HEADER_WORDS (sizeof(struct vnf_header) / sizeof(uint64_t))

struct flow {
	uint64_t words[HEADER_WORDS];
};

struct cached {
	_Alignas(64) struct flow flow;
	uint64_t generation;
	uint32_t id;
};

struct vnf_classifier_cache {
	const struct vnf_classifier *classifier;
	uint64_t seed[HEADER_WORDS];
	uint64_t entries, hits, misses;
	struct pages memory;
};

int vnf_classifier_cache_create(const struct vnf_classifier *classifier, size_t entries,
				struct vnf_classifier_cache **cache)
{
	*cache = NULL;
	if (!entries || entries > VNF_CLASSIFIER_MAX_CACHE_ENTRIES)
		return -EINVAL;

	struct vnf_classifier_cache *fresh = calloc(1, sizeof(*fresh));

	if (!fresh)
		return -ENOMEM;
	fresh->classifier = classifier;
	fresh->entries = entries;

	int err = seed_expand(0, fresh->seed, HEADER_WORDS);

	if (!err)
		err = pages_map(&fresh->memory, entries * sizeof(struct cached), true);
	if (err)
		free(fresh);
	else
		*cache = fresh;
	return err;
}

void vnf_classifier_cache_destroy(struct vnf_classifier_cache *cache)
{
	if (!cache)
		return;
	pages_unmap(&cache->memory);
	free(cache);
}

/* What an IPv4 header leaves unused need not be initialised, so it is not read. */
CLASSIFIER_INLINE struct flow flow_of(const struct vnf_header *header)
{
	struct flow flow = { 0 };

	if (header->family == VNF_IPV6)
		memcpy(&flow, header, sizeof(*header));
	else
		memcpy(&flow, header, SIZE_THROUGH(struct vnf_header, ip.v4));
	return flow;
}

CLASSIFIER_INLINE struct cached *entry_for(const struct vnf_classifier_cache *cache,
					   const struct flow *flow)
{
	const uint64_t *words = flow->words, *seed = cache->seed;
	uint64_t hash = table_fold(words[0] ^ seed[0], words[1] ^ seed[1]) +
			table_fold(words[2] ^ seed[2], words[3] ^ seed[3]);

	hash = table_fold(hash, words[4] ^ seed[4]);
	return (struct cached *)cache->memory.base + ((hash >> 32) * cache->entries >> 32);
}

CLASSIFIER_INLINE bool holds(const struct cached *entry, const struct flow *flow,
			     uint64_t generation)
{
	uint64_t difference = entry->generation ^ generation;

#pragma GCC unroll 5
	for (size_t i = 0; i < HEADER_WORDS; i++)
		difference |= entry->flow.words[i] ^ flow->words[i];
	return !difference;
}

uint32_t vnf_classifier_cache_lookup(struct vnf_classifier_cache *cache,
				     const struct vnf_header *header)
{
	uint64_t generation = cache->classifier->generation;
	struct flow flow = flow_of(header);
	struct cached *entry = entry_for(cache, &flow);

	if (holds(entry, &flow, generation)) {
		cache->hits++;
		return entry->id;
	}
	cache->misses++;
	*entry = (struct cached){ flow, generation,
				  vnf_classifier_lookup(cache->classifier, header) };
	return entry->id;
}

static void lookup_burst(struct vnf_classifier_cache *cache, const struct vnf_header *headers,
			 size_t count, uint32_t *ids)
{
	uint64_t generation = cache->classifier->generation;
	struct cached *entries[CLASSIFIER_BURST];
	struct vnf_header missed[CLASSIFIER_BURST];
	uint32_t places[CLASSIFIER_BURST], answers[CLASSIFIER_BURST];
	size_t misses = 0;

	for (size_t i = 0; i < count; i++) {
		struct flow flow = flow_of(&headers[i]);

		entries[i] = entry_for(cache, &flow);
		__builtin_prefetch(entries[i]);
	}
	for (size_t i = 0; i < count; i++) {
		struct flow flow = flow_of(&headers[i]);

		ids[i] = entries[i]->id;
		places[misses] = i;
		misses += !holds(entries[i], &flow, generation);
	}
	cache->hits += count - misses;
	cache->misses += misses;
	if (!misses)
		return;
	for (size_t m = 0; m < misses; m++)
		missed[m] = headers[places[m]];
	vnf_classifier_lookup_bulk(cache->classifier, missed, misses, answers);
	for (size_t m = 0; m < misses; m++) {
		ids[places[m]] = answers[m];
		*entries[places[m]] =
			(struct cached){ flow_of(&missed[m]), generation, answers[m] };
	}
}

void vnf_classifier_cache_lookup_bulk(struct vnf_classifier_cache *cache,
				      const struct vnf_header *headers, size_t count, uint32_t *ids)
{
	for (size_t done = 0; done < count; done += CLASSIFIER_BURST) {
		size_t burst = count - done < CLASSIFIER_BURST ? count - done : CLASSIFIER_BURST;

		lookup_burst(cache, headers + done, burst, ids + done);
	}
}

int vnf_classifier_cache_get_info(const struct vnf_classifier_cache *cache,
				  struct vnf_classifier_cache_info *info)
{
	const struct vnf_classifier_cache_info ours = {
		.entries = cache->entries,
		.hits = cache->hits,
		.misses = cache->misses,
	};

	return sized_write(info, &ours, sizeof(ours),
			   SIZE_THROUGH(struct vnf_classifier_cache_info, misses));
}

// SPDX-License-Identifier: BSD-2-Clause
#include "classifier/probes.h"

static const struct space *space_of(const struct vnf_classifier *classifier,
				    const struct vnf_header *header)
{
	if (header->family == VNF_IPV4)
		return &classifier->ipv4;
	return header->family == VNF_IPV6 ? &classifier->ipv6 : NULL;
}

static struct classifier_key masked_key(const struct space *space, unsigned int tuple,
					const union key *key)
{
	struct classifier_key masked = { 0 };

	for (unsigned int w = 0; w < key_words(space->rows); w++)
		masked.words[w] = header_word(key, w) & space->masks[w][tuple];
	/* No mask keeps the rest of this word, so it is free to name the family and the tuple. */
	masked.words[WORD_PROTOCOL] |= (space->rows << 8 | tuple) << 16;
	return masked;
}

size_t classifier_probes(const struct vnf_classifier *classifier, const struct vnf_header *header,
			 struct classifier_probe probes[CLASSIFIER_MAX_PROBES])
{
	const struct space *space = space_of(classifier, header);
	union key key = { 0 };
	size_t count = 0;

	if (!space)
		return 0;
	key_load(&key, header, space->rows);
	for (uint32_t left = space->tuples; left; left &= left - 1) {
		uint32_t tuple = __builtin_ctz(left), hash = space_hash(space, tuple, &key);
		uint32_t bucket = BUCKET_OF(&space->buckets, hash);

		probes[count++] = (struct classifier_probe){
			.key = masked_key(space, tuple, &key),
			.bucket = bucket,
			.passes = !(FILTER_BITS(1u, hash) & ~space->buckets.filters[bucket]),
		};
	}
	return count;
}

uint64_t classifier_probe_rank(const struct vnf_classifier *classifier,
			       const struct vnf_header *header,
			       const struct classifier_probe *probe, uint64_t best,
			       classifier_trace_fn *trace, void *context)
{
	const struct space *space = space_of(classifier, header);
	uint32_t index = probe->bucket;
	const struct block *block;
	union key key = { 0 };

	if (trace)
		trace(context, &space->buckets.filters[index], sizeof(*space->buckets.filters));
	if (!probe->passes)
		return best;
	key_load(&key, header, space->rows);
	do {
		block = block_at(&space->buckets, index, space->rows);
		if (trace)
			trace(context, block, block_bytes(space->rows));
		best = higher_rank(best, block_match(block, &key, space->rows));
	} while ((index = block_onward(block, best)));
	return best;
}

static int visit_space(const struct space *space, classifier_key_fn *visit, void *context)
{
	struct entry entry;

	for (uint32_t bucket = 0; bucket < bucket_count(&space->buckets); bucket++) {
		for (struct cursor at = chain_start(space, bucket);
		     chain_next(space, &at, &entry);) {
			struct classifier_key key =
				masked_key(space, entry.reach.tuple, &entry.low);
			int result = visit(context, &key);

			if (result)
				return result;
		}
	}
	return 0;
}

int classifier_for_each_key(const struct vnf_classifier *classifier, classifier_key_fn *visit,
			    void *context)
{
	return visit_space(&classifier->ipv4, visit, context)
		       ?: visit_space(&classifier->ipv6, visit, context);
}

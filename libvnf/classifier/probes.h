/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A lookup taken apart into one probe for each tuple, for code that runs the probes elsewhere or
 * follows their memory accesses. The rules of threading are those of a lookup.
 */
#pragma once

#include "classifier/internal.h"

#define CLASSIFIER_MAX_PROBES MAX_TUPLES

/* A header under one tuple's mask. It names the tuple too, and compares byte for byte. */
struct classifier_key {
	uint32_t words[MAX_WORDS];
};

struct classifier_probe {
	struct classifier_key key;
	uint32_t bucket;
	bool passes; /* the bucket's filter; if not, no rule has this key */
};

typedef void classifier_trace_fn(void *context, const void *address, size_t bytes);
typedef int classifier_key_fn(void *context, const struct classifier_key *key);

/* A number that tells the key's tuple from every other, of either family. */
static inline uint16_t classifier_key_tuple(const struct classifier_key *key)
{
	return key->words[WORD_PROTOCOL] >> 16;
}

/* Returns the number of probes, which is the number of tuples in the header's family. */
size_t classifier_probes(const struct vnf_classifier *classifier, const struct vnf_header *header,
			 struct classifier_probe probes[CLASSIFIER_MAX_PROBES]);

/*
 * Returns the higher of `best` and the rank of the best rule that the probe finds. Start from 0.
 * `trace`, unless NULL, is told of each read of a filter or a block.
 */
uint64_t classifier_probe_rank(const struct vnf_classifier *classifier,
			       const struct vnf_header *header,
			       const struct classifier_probe *probe, uint64_t best,
			       classifier_trace_fn *trace, void *context);

/* Visits each rule's key, so some more than once. Stops at a nonzero result, and returns it. */
int classifier_for_each_key(const struct vnf_classifier *classifier, classifier_key_fn *visit,
			    void *context);

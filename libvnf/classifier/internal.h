/* SPDX-License-Identifier: BSD-2-Clause */
/* The classifier as its own files see it. space.h explains the design. */
#pragma once

#include "classifier/space.h"

#define CLASSIFIER_BURST 64

/* Lookups for one instruction set. */
struct classifier_search {
	uint32_t (*lookup)(const struct vnf_classifier *classifier,
			   const struct vnf_header *header);
	/* Takes 1 to CLASSIFIER_BURST headers. */
	void (*burst)(const struct vnf_classifier *classifier, const struct vnf_header *headers,
		      size_t count, uint32_t *ids);
};

struct vnf_classifier {
	struct classifier_search search;
	uint64_t generation; /* starts at 1, and grows with each change of the rules */
	uint32_t rules;
	enum vnf_simd simd;
	struct space ipv4, ipv6;
};

extern const struct classifier_search classifier_search_portable;
extern const struct classifier_search classifier_search_avx2;

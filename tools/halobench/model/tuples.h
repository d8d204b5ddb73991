/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The paper's tuple space search: one table for each pattern of wildcards, with no merging or
 * filters. A port range counts as a wildcard, and the core checks it after a hit.
 */
#pragma once

#include "model/workload.h"

#include <vnf/classifier.h>

struct tuple_space;

/*
 * The first of `rules` that matches wins. Packets follow `headers`, or if that is NULL each lies in
 * a random rule. Both arrays must outlive the space. Unless `first_match`, a search in order visits
 * every tuple. Returns NULL without memory.
 */
struct tuple_space *tuple_space_new(const struct vnf_rule *rules, size_t rule_count,
				    const struct vnf_header *headers, size_t header_count,
				    int first_match);
/* The paper's sweep: up to 64 tuples of random rules. */
struct tuple_space *tuple_space_random(unsigned int tuples, unsigned int rules_each,
				       int first_match);
void tuple_space_free(struct tuple_space *space);

const struct workload *tuple_space_workload(const struct tuple_space *space);

/* Returns the index of the rule that wins, or VNF_NO_MATCH, and fills `packet`. */
uint32_t tuple_space_search(const struct tuple_space *space, const struct vnf_header *header,
			    struct packet *packet);
/* How many tuples a search in order visits, on average. */
double tuple_space_mean_searched(const struct tuple_space *space);
/* The header of the `index`th packet. */
struct vnf_header tuple_space_header(const struct tuple_space *space, uint64_t index);

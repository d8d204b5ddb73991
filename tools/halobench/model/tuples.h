/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The paper's tuple space search: one table for each pattern of wildcards, with no merging or
 * filters. A port range counts as a wildcard, and the core checks it after a hit.
 */
#pragma once

#include "model/workload.h"
#include "workload/rules.h"

struct tuple_space {
	struct workload workload;
	struct rule_set set; /* its own copy */
	const struct trace *trace;
	struct tuple *tuples; /* in order of their first rules */
	uint32_t *tuple_of;   /* for each rule */
	uint32_t *next_rule;  /* for each rule, the next that has its key, or VNF_NO_MATCH */
};

/*
 * The first rule that matches wins. Packets follow `trace`, which must outlive the space; if that
 * is NULL, each lies in a random rule.
 */
struct tuple_space *tuple_space_new(const struct rule_set *set, const struct trace *trace);
/* The paper's sweep: up to 64 tuples, each of RULES_PER_TUPLE random rules. */
struct tuple_space *tuple_space_random(unsigned int tuples);
void tuple_space_free(struct tuple_space *space);

/* Returns the index of the rule that wins, or VNF_NO_MATCH, and fills `packet`. */
uint32_t tuple_space_search(const struct tuple_space *space, const struct vnf_header *header,
			    struct packet *packet);
/* How many tuples a search visits, on average, if it stops at the best rule. */
double tuple_space_mean_searched(const struct tuple_space *space);
/* The header of the `index`th packet. */
struct vnf_header tuple_space_header(const struct tuple_space *space, uint64_t index);

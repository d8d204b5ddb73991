/* SPDX-License-Identifier: BSD-2-Clause */
/* Rule sets and header traces: read or made up, searched one rule at a time, and run through
 * libvnf. */
#pragma once

#include <vnf/classifier.h>

#include "measure/measure.h"

#define RULES_MAX_TUPLES 256
#define RULES_PER_TUPLE 1024

/* In order of precedence: the ids ascend, and every priority is 0. */
struct rule_set {
	struct vnf_rule *rules;
	size_t count;
};

struct trace {
	struct vnf_header *headers;
	uint32_t *answers; /* NULL until trace_solve() */
	size_t count;
};

enum rules_kind {
	RULES_RANDOM,	 /* prefixes of /8 to /32, and ports, from anywhere */
	RULES_CLUSTERED, /* prefixes of /18 to /32 in four /16 networks, and 16 ports */
};

void rule_set_free(struct rule_set *set);
void trace_free(struct trace *trace);

/*
 * ClassBench's files, for IPv4 and IPv6. Blank lines, '#' comments, and the columns after the
 * protocol are skipped. A rule's id is its line in the file, counted from 0. An error names the
 * file, the line and the field, and leaves nothing to free.
 */
int classbench_read_rules(const char *path, struct rule_set *set, struct error *error);
int classbench_read_trace(const char *path, struct trace *trace, struct error *error);

/*
 * Fills a zeroed trace with the IP packets of a pcap or pcapng file, of which there must be one.
 * Warns if it leaves out packets beyond its limit, or a damaged end of the file.
 */
int capture_read(const char *path, struct trace *trace, struct error *error);

/* RULES_PER_TUPLE distinct IPv4 rules in each of `tuples` distinct tuples, in random order. */
struct rule_set rules_generate(enum rules_kind kind, unsigned int tuples, uint64_t seed);
/* Each header is a random point in a random rule. */
struct trace trace_generate(const struct rule_set *set, size_t count, uint64_t seed);

/* The bits of the addresses that a rule fixes. */
union vnf_addresses rule_address_mask(const struct vnf_rule *rule);

static inline bool ports_contain(struct vnf_port_range range, uint16_t port)
{
	return port >= range.first && port <= range.last;
}

/* The id of the first rule that matches, or VNF_NO_MATCH, by linear search. */
uint32_t rules_search(const struct rule_set *set, const struct vnf_header *header);
/* Sets the answers by rules_search(). */
void trace_solve(struct trace *trace, const struct rule_set *set);

/* A new classifier that holds the rules. */
struct vnf_classifier *rules_load(const struct rule_set *set, enum vnf_simd simd, uint64_t seed);

/* The context of the passes below. The trace must be solved. */
struct rules_run {
	struct vnf_classifier *classifier;
	struct vnf_classifier_cache *cache; /* for the cached pass only */
	const struct rule_set *set;
	const struct trace *trace;
};

measure_pass rules_pass_single, rules_pass_bulk, rules_pass_cached;

/* Removes each rule and adds it again: two operations a rule. */
measure_pass rules_pass_update;

DEFINE_CLEANUP(struct vnf_classifier *, vnf_classifier_destroy)
DEFINE_CLEANUP(struct vnf_classifier_cache *, vnf_classifier_cache_destroy)

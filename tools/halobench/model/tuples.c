// SPDX-License-Identifier: BSD-2-Clause
#include "model/tuples.h"

#include "model/flow_table.h"
#include "workload/random.h"
#include "common/macro.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

/* How much of a recorded trace is measured: enough packets for this many lookups. */
#define MAX_RECORDED_LOOKUPS 8000000
#define SAMPLED_PACKETS 2000

#define HEADER_WORDS (sizeof(struct vnf_header) / sizeof(uint64_t))

union key {
	struct vnf_header header;
	uint64_t words[HEADER_WORDS];
};

struct tuple {
	union key mask;
	uint32_t first_rule;
	uint32_t rule_count;
	struct reference *table;
	uint32_t *chains; /* for each entry of the table, the first rule that has its key */
};

struct tuple_space {
	struct workload workload;
	const struct vnf_rule *rules;
	struct vnf_rule *own_rules;
	size_t rule_count;
	const struct vnf_header *headers;
	size_t header_count;
	bool first_match;
	struct tuple *tuples; /* in order of their first rules */
	uint32_t *tuple_of;   /* for each rule */
	uint32_t *next_rule;  /* for each rule, the next that has its key, or VNF_NO_MATCH */
};

static void prefix_mask(void *mask, unsigned int length)
{
	memset(mask, 0xff, length / 8);
	if (length % 8)
		((uint8_t *)mask)[length / 8] = 0xff00 >> length % 8;
}

static bool is_exact(struct vnf_port_range ports)
{
	return ports.first == ports.last;
}

static bool is_range(struct vnf_port_range ports)
{
	return !is_exact(ports) && (ports.first > 0 || ports.last < UINT16_MAX);
}

static bool contains(struct vnf_port_range ports, uint16_t port)
{
	return ports.first <= port && port <= ports.last;
}

static union key mask_of(const struct vnf_rule *rule)
{
	union key mask = { .words = { 0 } };
	union vnf_addresses *ip = &mask.header.ip;
	bool ipv6 = rule->family == VNF_IPV6;

	mask.header.src_port = is_exact(rule->src_ports) ? UINT16_MAX : 0;
	mask.header.dst_port = is_exact(rule->dst_ports) ? UINT16_MAX : 0;
	mask.header.protocol = rule->protocol == VNF_ANY_PROTOCOL ? 0 : UINT8_MAX;
	mask.header.family = rule->family == VNF_ANY_FAMILY ? 0 : UINT8_MAX;
	prefix_mask(ipv6 ? (void *)ip->v6.src : &ip->v4.src, rule->src_prefix_len);
	prefix_mask(ipv6 ? (void *)ip->v6.dst : &ip->v4.dst, rule->dst_prefix_len);
	return mask;
}

static union key masked(const struct vnf_header *header, const union key *mask)
{
	union key key = { .header = *header };

	for (size_t i = 0; i < HEADER_WORDS; i++)
		key.words[i] &= mask->words[i];
	return key;
}

static struct vnf_header lowest_header(const struct vnf_rule *rule)
{
	return (struct vnf_header){ rule->src_ports.first,
				    rule->dst_ports.first,
				    rule->protocol,
				    rule->family ?: VNF_IPV4,
				    0,
				    rule->ip };
}

static void group_rules(struct tuple_space *space)
{
	for (uint32_t rule = 0; rule < space->rule_count; rule++) {
		union key mask = mask_of(&space->rules[rule]);
		uint32_t t = 0;

		while (t < space->workload.tables &&
		       memcmp(space->tuples[t].mask.words, mask.words, sizeof(mask)))
			t++;
		if (t == space->workload.tables)
			space->tuples[space->workload.tables++] =
				(struct tuple){ .mask = mask, .first_rule = rule };
		space->tuples[t].rule_count++;
		space->tuple_of[rule] = t;
	}
}

static bool create_tables(struct tuple_space *space)
{
	space->workload.end_line = FIRST_TABLE_LINE;
	for (unsigned int t = 0; t < space->workload.tables; t++) {
		struct tuple *tuple = &space->tuples[t];
		const uint64_t *words = tuple->mask.words;
		uint32_t key_bytes =
			words[2] | words[3] | words[4] ? sizeof(union key) : IPV4_KEY_BYTES;

		tuple->table = reference_new(reference_capacity_for(tuple->rule_count), key_bytes,
					     &space->workload.end_line);
		tuple->chains = calloc(tuple->rule_count, sizeof(*tuple->chains));
		if (!tuple->table || !tuple->chains)
			return false;
	}
	return true;
}

/* From the last rule to the first, so that each chain is in order. */
static bool insert_rules(struct tuple_space *space)
{
	for (uint32_t rule = space->rule_count; rule--;) {
		struct tuple *tuple = &space->tuples[space->tuple_of[rule]];
		struct vnf_header header = lowest_header(&space->rules[rule]);
		union key key = masked(&header, &tuple->mask);
		struct probe probe;
		int64_t entry = reference_find(tuple->table, &key, &probe);

		space->next_rule[rule] = entry < 0 ? VNF_NO_MATCH : tuple->chains[entry];
		if (entry < 0)
			entry = reference_add(tuple->table, &key);
		if (entry < 0)
			return false;
		tuple->chains[entry] = rule;
	}
	return true;
}

static uint32_t search_chain(const struct tuple_space *space, uint32_t index, uint32_t best,
			     const struct vnf_header *header, struct packet *packet)
{
	for (; index < best; index = space->next_rule[index]) {
		const struct vnf_rule *rule = &space->rules[index];

		packet->checks += is_range(rule->src_ports) || is_range(rule->dst_ports);
		if (contains(rule->src_ports, header->src_port) &&
		    contains(rule->dst_ports, header->dst_port))
			return index;
	}
	return best;
}

uint32_t tuple_space_search(const struct tuple_space *space, const struct vnf_header *header,
			    struct packet *packet)
{
	uint32_t best = VNF_NO_MATCH;

	packet->probes_needed = 0;
	packet->checks = 0;
	for (unsigned int t = 0; t < space->workload.tables; t++) {
		const struct tuple *tuple = &space->tuples[t];
		union key key = masked(header, &tuple->mask);
		int64_t entry = reference_find(tuple->table, &key, &packet->probes[t]);

		packet->probes_needed += tuple->first_rule < best || !space->first_match;
		if (entry >= 0)
			best = search_chain(space, tuple->chains[entry], best, header, packet);
	}
	return best;
}

static uint16_t random_port(struct vnf_port_range ports, uint64_t stream, uint64_t index)
{
	return ports.first + random_at(stream, index, ports.last - ports.first + 1);
}

struct vnf_header tuple_space_header(const struct tuple_space *space, uint64_t index)
{
	if (space->headers)
		return space->headers[index % space->header_count];

	uint32_t chosen = random_at(6, index, space->rule_count);
	const struct vnf_rule *rule = &space->rules[chosen];
	const union key *mask = &space->tuples[space->tuple_of[chosen]].mask;
	union key key = { .header = lowest_header(rule) };

	/* The first word holds the ports, protocol and family. */
	for (size_t i = 1; i < HEADER_WORDS; i++)
		key.words[i] ^= random_mix(index * HEADER_WORDS + i) & ~mask->words[i];
	key.header.src_port = random_port(rule->src_ports, 7, index);
	key.header.dst_port = random_port(rule->dst_ports, 8, index);
	return key.header;
}

double tuple_space_mean_searched(const struct tuple_space *space)
{
	uint64_t packets = space->workload.packets ?: SAMPLED_PACKETS, searched = 0;
	struct packet packet = { .probes = calloc(space->workload.tables, sizeof(struct probe)) };

	if (!packet.probes)
		return NAN;
	for (uint64_t i = 0; i < packets; i++) {
		struct vnf_header header = tuple_space_header(space, i);

		tuple_space_search(space, &header, &packet);
		searched += packet.probes_needed;
	}
	free(packet.probes);
	return (double)searched / packets;
}

static void tuple_space_trace(const void *context, uint64_t index, struct packet *packet)
{
	struct vnf_header header = tuple_space_header(context, index);

	tuple_space_search(context, &header, packet);
}

struct tuple_space *tuple_space_new(const struct vnf_rule *rules, size_t rule_count,
				    const struct vnf_header *headers, size_t header_count,
				    int first_match)
{
	struct tuple_space *space = malloc(sizeof(*space));

	if (!space)
		return NULL;
	*space = (struct tuple_space){
		.workload = { .trace = tuple_space_trace, .context = space },
		.rules = rules,
		.rule_count = rule_count,
		.headers = headers,
		.header_count = header_count,
		.first_match = first_match,
		.tuples = calloc(rule_count, sizeof(*space->tuples)),
		.tuple_of = calloc(rule_count, sizeof(*space->tuple_of)),
		.next_rule = calloc(rule_count, sizeof(*space->next_rule)),
	};
	if (space->tuples && space->tuple_of && space->next_rule) {
		group_rules(space);
		if (space->workload.tables && create_tables(space) && insert_rules(space)) {
			space->workload.packets =
				MIN(header_count, MAX_RECORDED_LOOKUPS / space->workload.tables);
			return space;
		}
	}
	tuple_space_free(space);
	return NULL;
}

struct tuple_space *tuple_space_random(unsigned int tuples, unsigned int rules_each,
				       int first_match)
{
	size_t count = (size_t)tuples * rules_each;
	struct vnf_rule *rules = calloc(count, sizeof(*rules));

	if (!rules)
		return NULL;
	for (size_t i = 0; i < count; i++) {
		rules[i] = (struct vnf_rule)VNF_RULE_INIT;
		rules[i].family = VNF_IPV4;
		rules[i].ip.v4.src = random_mix(i);
		rules[i].ip.v4.dst = random_mix(i) >> 32;
		rules[i].src_prefix_len = 32 - i / rules_each % 8;
		rules[i].dst_prefix_len = 32 - i / rules_each / 8;
	}

	struct tuple_space *space = tuple_space_new(rules, count, NULL, 0, first_match);

	if (space)
		space->own_rules = rules;
	else
		free(rules);
	return space;
}

void tuple_space_free(struct tuple_space *space)
{
	if (!space)
		return;
	for (unsigned int t = 0; t < space->workload.tables; t++) {
		reference_free(space->tuples[t].table);
		free(space->tuples[t].chains);
	}
	free(space->tuples);
	free(space->tuple_of);
	free(space->next_rule);
	free(space->own_rules);
	free(space);
}

const struct workload *tuple_space_workload(const struct tuple_space *space)
{
	return &space->workload;
}

// SPDX-License-Identifier: BSD-2-Clause
#include "model/tuples.h"

#include "model/flow_table.h"
#include "require.h"
#include "workload/random.h"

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

static bool is_exact(struct vnf_port_range ports)
{
	return ports.first == ports.last;
}

static bool is_range(struct vnf_port_range ports)
{
	return !is_exact(ports) && (ports.first > 0 || ports.last < UINT16_MAX);
}

static union key mask_of(const struct vnf_rule *rule)
{
	union key mask = { .words = { 0 } };

	mask.header.src_port = is_exact(rule->src_ports) ? UINT16_MAX : 0;
	mask.header.dst_port = is_exact(rule->dst_ports) ? UINT16_MAX : 0;
	mask.header.protocol = rule->protocol == VNF_ANY_PROTOCOL ? 0 : UINT8_MAX;
	mask.header.family = rule->family == VNF_ANY_FAMILY ? 0 : UINT8_MAX;
	mask.header.ip = rule_address_mask(rule);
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
	for (uint32_t rule = 0; rule < space->set.count; rule++) {
		union key mask = mask_of(&space->set.rules[rule]);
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

static void create_tables(struct tuple_space *space)
{
	space->workload.end_line = FIRST_TABLE_LINE;
	for (unsigned int t = 0; t < space->workload.tables; t++) {
		struct tuple *tuple = &space->tuples[t];
		const uint64_t *words = tuple->mask.words;
		uint32_t key_bytes =
			words[2] | words[3] | words[4] ? sizeof(union key) : IPV4_KEY_BYTES;

		tuple->table = reference_new(reference_capacity_for(tuple->rule_count), key_bytes,
					     &space->workload.end_line);
		tuple->chains = allocate(tuple->rule_count, sizeof(*tuple->chains));
	}
}

/* From the last rule to the first, so that each chain is in order. */
static void insert_rules(struct tuple_space *space)
{
	for (uint32_t rule = space->set.count; rule--;) {
		struct tuple *tuple = &space->tuples[space->tuple_of[rule]];
		struct vnf_header header = lowest_header(&space->set.rules[rule]);
		union key key = masked(&header, &tuple->mask);
		struct probe probe;
		int64_t entry = reference_find(tuple->table, &key, &probe);

		space->next_rule[rule] = entry < 0 ? VNF_NO_MATCH : tuple->chains[entry];
		tuple->chains[entry < 0 ? reference_add(tuple->table, &key) : entry] = rule;
	}
}

static uint32_t search_chain(const struct tuple_space *space, uint32_t index, uint32_t best,
			     const struct vnf_header *header, struct packet *packet)
{
	for (; index < best; index = space->next_rule[index]) {
		const struct vnf_rule *rule = &space->set.rules[index];

		packet->checks += is_range(rule->src_ports) || is_range(rule->dst_ports);
		if (ports_contain(rule->src_ports, header->src_port) &&
		    ports_contain(rule->dst_ports, header->dst_port))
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

		packet->probes_needed += tuple->first_rule < best;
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
	if (space->trace)
		return space->trace->headers[index % space->trace->count];

	uint32_t chosen = random_at(6, index, space->set.count);
	const struct vnf_rule *rule = &space->set.rules[chosen];
	const union key *mask = &space->tuples[space->tuple_of[chosen]].mask;
	union key key = { .header = lowest_header(rule) };

	/* The first word holds the ports, protocol and family. */
	for (size_t i = 1; i < HEADER_WORDS; i++)
		key.words[i] ^= random_mix(index * HEADER_WORDS + i) & ~mask->words[i];
	key.header.src_port = random_port(rule->src_ports, 7, index);
	key.header.dst_port = random_port(rule->dst_ports, 8, index);
	return key.header;
}

static void tuple_space_trace(const void *context, uint64_t index, struct packet *packet)
{
	struct vnf_header header = tuple_space_header(context, index);

	tuple_space_search(context, &header, packet);
}

double tuple_space_mean_searched(const struct tuple_space *space)
{
	uint64_t packets = space->workload.packets ?: SAMPLED_PACKETS, searched = 0;
	struct packet packet = { .probes = allocate(space->workload.tables, sizeof(struct probe)) };

	for (uint64_t i = 0; i < packets; i++) {
		tuple_space_trace(space, i, &packet);
		searched += packet.probes_needed;
	}
	free(packet.probes);
	return (double)searched / packets;
}

struct tuple_space *tuple_space_new(const struct rule_set *set, const struct trace *trace)
{
	struct tuple_space *space = allocate(1, sizeof(*space));

	*space = (struct tuple_space){
		.workload = { .trace = tuple_space_trace, .context = space },
		.set = { allocate(set->count, sizeof(*set->rules)), set->count },
		.trace = trace,
		.tuples = allocate(set->count, sizeof(*space->tuples)),
		.tuple_of = allocate(set->count, sizeof(*space->tuple_of)),
		.next_rule = allocate(set->count, sizeof(*space->next_rule)),
	};
	memcpy(space->set.rules, set->rules, set->count * sizeof(*set->rules));
	group_rules(space);
	create_tables(space);
	insert_rules(space);
	if (trace && space->workload.tables)
		space->workload.packets =
			MIN(trace->count, MAX_RECORDED_LOOKUPS / space->workload.tables);
	return space;
}

struct tuple_space *tuple_space_random(unsigned int tuples)
{
	size_t count = (size_t)tuples * RULES_PER_TUPLE;
	CLEANUP(free) struct vnf_rule *rules = allocate(count, sizeof(*rules));

	for (size_t i = 0; i < count; i++) {
		rules[i] = (struct vnf_rule)VNF_RULE_INIT;
		rules[i].id = i;
		rules[i].family = VNF_IPV4;
		rules[i].ip.v4.src = random_mix(i);
		rules[i].ip.v4.dst = random_mix(i) >> 32;
		rules[i].src_prefix_len = 32 - i / RULES_PER_TUPLE % 8;
		rules[i].dst_prefix_len = 32 - i / RULES_PER_TUPLE / 8;
	}
	return tuple_space_new(&(struct rule_set){ rules, count }, NULL);
}

void tuple_space_free(struct tuple_space *space)
{
	for (unsigned int t = 0; t < space->workload.tables; t++) {
		reference_free(space->tuples[t].table);
		free(space->tuples[t].chains);
	}
	free(space->set.rules);
	free(space->tuples);
	free(space->tuple_of);
	free(space->next_rule);
	free(space);
}

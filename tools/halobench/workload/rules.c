// SPDX-License-Identifier: BSD-2-Clause
#include "workload/rules.h"

#include <arpa/inet.h>

#include "require.h"
#include "workload/random.h"

#define CLUSTER_NETWORK_BITS 2
#define CLUSTER_PREFIX 16

static const uint16_t cluster_ports[] = { 21,  22,  25,	 53,  80,   110,  123,	143,
					  161, 389, 443, 993, 1521, 3306, 5432, 8080 };

struct tuple {
	uint8_t src_len, dst_len;
	bool src_port, dst_port, protocol;
};

void rule_set_free(struct rule_set *set)
{
	free(set->rules);
}

void trace_free(struct trace *trace)
{
	free(trace->headers);
	free(trace->answers);
}

/* Draws until the tuple is new, and has several times more possible rules than it needs. */
static struct tuple draw_tuple(const struct tuple *earlier, size_t count, enum rules_kind kind,
			       uint64_t *random)
{
	unsigned int shortest = kind == RULES_CLUSTERED ? CLUSTER_PREFIX + 2 : 8;
	unsigned int fixed = kind == RULES_CLUSTERED ? CLUSTER_PREFIX - CLUSTER_NETWORK_BITS : 0;

	for (;;) {
		struct tuple tuple;

		tuple.src_len = shortest + random_below(random, 33 - shortest);
		tuple.dst_len = shortest + random_below(random, 33 - shortest);
		tuple.src_port = !random_below(random, 4);
		tuple.dst_port = random_below(random, 2);
		tuple.protocol = tuple.src_port || tuple.dst_port || random_below(random, 2);

		bool good = tuple.src_len + tuple.dst_len - 2 * fixed >= 12;

		for (size_t i = 0; i < count && good; i++)
			good = memcmp(&earlier[i], &tuple, sizeof(tuple));
		if (good)
			return tuple;
	}
}

static uint32_t draw_prefix(enum rules_kind kind, unsigned int length, uint64_t *random)
{
	uint32_t address = random_next(random);

	if (kind == RULES_CLUSTERED)
		address = 10 << 24 |
			  (address & ((1 << (32 - CLUSTER_PREFIX + CLUSTER_NETWORK_BITS)) - 1));
	return htonl(address & UINT32_MAX << (32 - length));
}

static struct vnf_port_range draw_port(enum rules_kind kind, uint64_t *random)
{
	uint16_t port = random_next(random);

	if (kind == RULES_CLUSTERED)
		port = cluster_ports[port % ARRAY_SIZE(cluster_ports)];
	return (struct vnf_port_range){ port, port };
}

static void draw_rules(struct vnf_rule *rules, struct tuple tuple, enum rules_kind kind,
		       uint64_t *random)
{
	for (size_t count = 0; count < RULES_PER_TUPLE;) {
		struct vnf_rule rule = VNF_RULE_INIT;
		size_t same = 0;

		rule.family = VNF_IPV4;
		rule.src_prefix_len = tuple.src_len;
		rule.dst_prefix_len = tuple.dst_len;
		rule.ip.v4.src = draw_prefix(kind, tuple.src_len, random);
		rule.ip.v4.dst = draw_prefix(kind, tuple.dst_len, random);
		if (tuple.src_port)
			rule.src_ports = draw_port(kind, random);
		if (tuple.dst_port)
			rule.dst_ports = draw_port(kind, random);
		if (tuple.protocol)
			rule.protocol = random_below(random, 2) ? IPPROTO_TCP : IPPROTO_UDP;
		while (same < count && (rules[same].ip.v4.src != rule.ip.v4.src ||
					rules[same].ip.v4.dst != rule.ip.v4.dst))
			same++;
		if (same == count)
			rules[count++] = rule;
	}
}

struct rule_set rules_generate(enum rules_kind kind, unsigned int tuples, uint64_t seed)
{
	size_t count = (size_t)tuples * RULES_PER_TUPLE;
	struct vnf_rule *rules = allocate(count, sizeof(*rules));
	struct tuple drawn[RULES_MAX_TUPLES];

	for (size_t t = 0; t < tuples; t++) {
		drawn[t] = draw_tuple(drawn, t, kind, &seed);
		draw_rules(rules + t * RULES_PER_TUPLE, drawn[t], kind, &seed);
	}
	for (size_t i = 0; i < count; i++) {
		size_t other = i + random_below(&seed, count - i);
		struct vnf_rule rule = rules[other];

		rules[other] = rules[i];
		rules[i] = rule;
		rules[i].id = i;
	}
	return (struct rule_set){ rules, count };
}

static size_t address_bytes(unsigned int family)
{
	return family == VNF_IPV6 ? sizeof(struct in6_addr) : sizeof(struct in_addr);
}

/* The bits of one byte of an address that a prefix fixes. */
static uint8_t prefix_byte(unsigned int length, size_t at)
{
	return length <= at * 8 ? 0 : 0xff00 >> MIN(length - at * 8, 8);
}

union vnf_addresses rule_address_mask(const struct vnf_rule *rule)
{
	union vnf_addresses mask = { .v6.src = { 0 } };
	uint8_t *bytes = (uint8_t *)&mask;
	size_t size = address_bytes(rule->family);

	for (size_t i = 0; i < size; i++) {
		bytes[i] = prefix_byte(rule->src_prefix_len, i);
		bytes[size + i] = prefix_byte(rule->dst_prefix_len, i);
	}
	return mask;
}

static uint16_t port_within(struct vnf_port_range range, uint64_t *random)
{
	return range.first + random_below(random, range.last - range.first + 1);
}

static struct vnf_header header_within(const struct vnf_rule *rule, uint64_t *random)
{
	struct vnf_header header = { .family = rule->family,
				     .protocol = rule->protocol,
				     .ip = rule->ip };
	size_t bytes = address_bytes(rule->family);
	uint8_t *addresses = (uint8_t *)&header.ip;

	header.src_port = port_within(rule->src_ports, random);
	header.dst_port = port_within(rule->dst_ports, random);
	if (rule->protocol == VNF_ANY_PROTOCOL)
		header.protocol = random_below(random, 2) ? IPPROTO_TCP : IPPROTO_UDP;
	for (size_t i = 0; i < bytes; i++) {
		addresses[i] ^= random_next(random) & ~prefix_byte(rule->src_prefix_len, i);
		addresses[bytes + i] ^= random_next(random) & ~prefix_byte(rule->dst_prefix_len, i);
	}
	return header;
}

struct trace trace_generate(const struct rule_set *set, size_t count, uint64_t seed)
{
	struct vnf_header *headers = allocate(count, sizeof(*headers));

	seed = ~seed;
	for (size_t i = 0; i < count; i++)
		headers[i] = header_within(&set->rules[random_below(&seed, set->count)], &seed);
	return (struct trace){ headers, NULL, count };
}

static bool prefix_matches(const uint8_t *prefix, const uint8_t *address, unsigned int length)
{
	for (size_t i = 0; i * 8 < length; i++)
		if ((prefix[i] ^ address[i]) & prefix_byte(length, i))
			return false;
	return true;
}

static bool ipv4_matches(uint32_t prefix, uint32_t address, unsigned int length)
{
	return !((uint64_t)ntohl(prefix ^ address) >> (32 - length));
}

static bool addresses_match(const struct vnf_rule *rule, const union vnf_addresses *ip)
{
	if (rule->family == VNF_IPV6)
		return prefix_matches(rule->ip.v6.src, ip->v6.src, rule->src_prefix_len) &&
		       prefix_matches(rule->ip.v6.dst, ip->v6.dst, rule->dst_prefix_len);

	bool src = ipv4_matches(rule->ip.v4.src, ip->v4.src, rule->src_prefix_len);
	bool dst = ipv4_matches(rule->ip.v4.dst, ip->v4.dst, rule->dst_prefix_len);

	return src & dst;
}

uint32_t rules_search(const struct rule_set *set, const struct vnf_header *header)
{
	for (const struct vnf_rule *rule = set->rules; rule < set->rules + set->count; rule++)
		if (rule->family == header->family && addresses_match(rule, &header->ip) &&
		    ports_contain(rule->src_ports, header->src_port) &&
		    ports_contain(rule->dst_ports, header->dst_port) &&
		    (rule->protocol == VNF_ANY_PROTOCOL || rule->protocol == header->protocol))
			return rule->id;
	return VNF_NO_MATCH;
}

void trace_solve(struct trace *trace, const struct rule_set *set)
{
	trace->answers = allocate(trace->count, sizeof(*trace->answers));
	for (size_t i = 0; i < trace->count; i++)
		trace->answers[i] = rules_search(set, &trace->headers[i]);
}

struct vnf_classifier *rules_load(const struct rule_set *set, enum vnf_simd simd, uint64_t seed)
{
	struct vnf_classifier_options options = { sizeof(options), .seed = seed, .simd = simd };
	struct vnf_classifier *classifier;

	require(vnf_classifier_create(&options, &classifier), "make a classifier");
	for (size_t i = 0; i < set->count; i++)
		require(vnf_classifier_add(classifier, &set->rules[i]), "load the rules");
	return classifier;
}

size_t rules_pass_single(const void *context)
{
	const struct rules_run *run = context;
	const struct vnf_classifier *classifier = run->classifier;
	const struct trace trace = *run->trace;
	size_t wrong = 0;

	for (size_t i = 0; i < trace.count; i++)
		wrong += vnf_classifier_lookup(classifier, &trace.headers[i]) != trace.answers[i];
	return wrong;
}

static size_t pass_bursts(const struct rules_run *run, bool cached)
{
	const struct trace *trace = run->trace;
	size_t wrong = 0;

	for (size_t first = 0; first < trace->count; first += MEASURE_BURST) {
		size_t count = MIN(trace->count - first, MEASURE_BURST);
		uint32_t ids[MEASURE_BURST];

		if (cached)
			vnf_classifier_cache_lookup_bulk(run->cache, trace->headers + first, count,
							 ids);
		else
			vnf_classifier_lookup_bulk(run->classifier, trace->headers + first, count,
						   ids);
		wrong += !!memcmp(ids, trace->answers + first, count * sizeof(*ids));
	}
	return wrong;
}

size_t rules_pass_bulk(const void *context)
{
	return pass_bursts(context, false);
}

size_t rules_pass_cached(const void *context)
{
	return pass_bursts(context, true);
}

size_t rules_pass_update(const void *context)
{
	const struct rules_run *run = context;
	size_t wrong = 0;

	for (size_t i = 0; i < run->set->count; i++)
		wrong += vnf_classifier_remove(run->classifier, run->set->rules[i].id) ||
			 vnf_classifier_add(run->classifier, &run->set->rules[i]);
	return wrong;
}

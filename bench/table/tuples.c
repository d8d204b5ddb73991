// SPDX-License-Identifier: BSD-2-Clause
/* vnf_classifier against plain tuple space search: one rte_hash, and one lookup, for each tuple. */
#include <arpa/inet.h>
#include <err.h>
#include <string.h>

#include <rte_hash.h>

#include "bench.h"
#include "workload/rules.h"

#define MAX_TUPLES 20

/* An IPv4 header is the first 16 bytes of struct vnf_header. */
typedef uint64_t packed_key __attribute__((vector_size(16)));

struct search {
	struct rte_hash *tables[MAX_TUPLES];
	packed_key masks[MAX_TUPLES];
	size_t tuples;
	const struct trace *trace;
};

static packed_key key_of(const struct vnf_header *header)
{
	packed_key key;

	memcpy(&key, header, sizeof(key));
	return key;
}

static uint16_t port_mask(struct vnf_port_range range)
{
	return range.first == range.last ? UINT16_MAX : 0;
}

static void add_rule(const struct bench *bench, struct search *search, const struct vnf_rule *rule)
{
	packed_key mask = key_of(&(struct vnf_header){
		.src_port = port_mask(rule->src_ports),
		.dst_port = port_mask(rule->dst_ports),
		.protocol = rule->protocol == VNF_ANY_PROTOCOL ? 0 : UINT8_MAX,
		.ip.v4 = { htonl(UINT32_MAX << (32 - rule->src_prefix_len)),
			   htonl(UINT32_MAX << (32 - rule->dst_prefix_len)) },
	});
	packed_key key =
		mask & key_of(&(struct vnf_header){ rule->src_ports.first, rule->dst_ports.first,
						    rule->protocol, .ip = rule->ip });
	size_t t = 0;

	while (t < search->tuples &&
	       (search->masks[t][0] != mask[0] || search->masks[t][1] != mask[1]))
		t++;
	if (t == search->tuples) {
		search->masks[search->tuples++] = mask;
		/* Half full, where rte_hash is quick. */
		search->tables[t] = dpdk_hash_create(bench, 2 * RULES_PER_TUPLE, sizeof(key));
	}
	if (rte_hash_add_key_data(search->tables[t], &key, (void *)(uintptr_t)rule->id))
		errx(EXIT_FAILURE, "a tuple's rte_hash is full");
}

static size_t dpdk_pass_single(const void *context)
{
	const struct search *search = context;
	size_t wrong = 0;

	for (size_t i = 0; i < search->trace->count; i++) {
		packed_key header = key_of(&search->trace->headers[i]);
		uint32_t best = VNF_NO_MATCH;

		for (size_t t = 0; t < search->tuples; t++) {
			packed_key key = header & search->masks[t];
			void *id = (void *)(uintptr_t)VNF_NO_MATCH;

			rte_hash_lookup_data(search->tables[t], &key, &id);
			best = MIN(best, (uintptr_t)id);
		}
		wrong += best != search->trace->answers[i];
	}
	return wrong;
}

static size_t dpdk_pass_bulk(const void *context)
{
	const struct search *search = context;
	packed_key keys[MEASURE_BURST];
	const void *pointers[MEASURE_BURST];
	void *ids[MEASURE_BURST];
	size_t wrong = 0;

	for (size_t i = 0; i < MEASURE_BURST; i++)
		pointers[i] = &keys[i];
	for (size_t first = 0; first < search->trace->count; first += MEASURE_BURST) {
		uint32_t best[MEASURE_BURST];
		uint64_t hits;

		memset(best, 0xff, sizeof(best));
		for (size_t t = 0; t < search->tuples; t++) {
			for (size_t i = 0; i < MEASURE_BURST; i++)
				keys[i] = key_of(&search->trace->headers[first + i]) &
					  search->masks[t];
			rte_hash_lookup_bulk_data(search->tables[t], pointers, MEASURE_BURST, &hits,
						  ids);
			for (; hits; hits &= hits - 1) {
				int i = __builtin_ctzll(hits);

				best[i] = MIN(best[i], (uintptr_t)ids[i]);
			}
		}
		wrong += !!memcmp(best, search->trace->answers + first, sizeof(best));
	}
	return wrong;
}

static void compare(struct bench *bench, enum rules_kind kind, unsigned int tuples, uint64_t seed)
{
	size_t count = bench->quick ? 1 << 10 : 1 << 15;
	struct rule_set set;
	struct trace trace;
	struct search theirs = { .trace = &trace };
	struct rules_run ours = { .set = &set, .trace = &trace };
	struct vnf_classifier_info info = { .size = sizeof(info) };
	struct contender times[] = {
		{ "vnf_classifier_lookup", rules_pass_single, &ours, .operations = count },
		{ "rte_hash_lookup_data", dpdk_pass_single, &theirs, .operations = count },
		{ "vnf_classifier_lookup_bulk", rules_pass_bulk, &ours, .operations = count },
		{ "rte_hash_lookup_bulk_data", dpdk_pass_bulk, &theirs, .operations = count },
	};

	set = rules_generate(kind, tuples, seed);
	trace = trace_generate(&set, count, seed);
	trace_solve(&trace, &set);
	ours.classifier = rules_load(&set, VNF_SIMD_AUTO, 0);
	for (size_t i = 0; i < set.count; i++)
		add_rule(bench, &theirs, &set.rules[i]);
	bench_check(bench, measure(times, ARRAY_SIZE(times), bench->rounds, &bench->error));
	vnf_classifier_get_info(ours.classifier, &info);
	printf("| %s | %u | %u | %u |", kind == RULES_RANDOM ? "random" : "clustered", tuples,
	       (unsigned int)seed, info.tuples);
	for (size_t i = 0; i < ARRAY_SIZE(times); i += 2)
		printf(" %.1f / %.1f | %.2f× |", times[i].ns, times[i + 1].ns,
		       times[i + 1].ns / times[i].ns);
	printf(" %.2f× |\n", times[1].ns / times[2].ns);

	for (size_t t = 0; t < theirs.tuples; t++)
		rte_hash_free(theirs.tables[t]);
	vnf_classifier_destroy(ours.classifier);
	trace_free(&trace);
	rule_set_free(&set);
}

void bench_tuples(struct bench *bench)
{
	puts("\n| rules | tuples | seed | merged to | single | gain | bulk | gain | our bulk over its single |\n"
	     "|---|--:|--:|--:|--:|--:|--:|--:|--:|");
	for (int kind = RULES_RANDOM; kind <= RULES_CLUSTERED; kind++) {
		for (unsigned int tuples = 5; tuples < MAX_TUPLES; tuples += 5)
			compare(bench, kind, tuples, 1);
		/* The draw of the tuples matters, so the headline is shown for several. */
		for (uint64_t seed = 1; seed <= 3; seed++)
			compare(bench, kind, MAX_TUPLES, seed);
	}
}

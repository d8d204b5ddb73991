// SPDX-License-Identifier: BSD-2-Clause
/* vnf_classifier against plain tuple space search: one rte_hash, and one lookup, for each tuple. */
#include <arpa/inet.h>
#include <err.h>
#include <string.h>

#include <rte_hash.h>
#include <rte_hash_crc.h>

#include "bench.h"

/* An IPv4 header is the first 16 bytes of struct vnf_header. */
typedef uint64_t packed_key __attribute__((vector_size(16)));

struct search {
	struct rte_hash *tables[RULES_MAX_TUPLES];
	packed_key masks[RULES_MAX_TUPLES];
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

/* DPDK's fastest hash, without its choice of length and instructions at each call. */
static uint32_t hash_key(const void *key, uint32_t size UNUSED, uint32_t seed)
{
	const uint64_t *words = key;

#ifdef RTE_ARCH_X86_64
	return crc32c_sse42_u64(words[1], crc32c_sse42_u64(words[0], seed));
#else
	return rte_hash_crc_8byte(words[1], rte_hash_crc_8byte(words[0], seed));
#endif
}

/* It will be half full, where rte_hash is quick. */
static struct rte_hash *create_table(int socket, size_t index)
{
	char name[RTE_HASH_NAMESIZE];

	snprintf(name, sizeof(name), "tuple%zu", index);

	struct rte_hash *table = rte_hash_create(&(struct rte_hash_parameters){
		name, 2 * RULES_PER_TUPLE, .key_len = sizeof(packed_key), .hash_func = hash_key,
		.socket_id = socket });

	if (!table)
		errx(EXIT_FAILURE, "cannot make an rte_hash");
	return table;
}

static void add_rule(int socket, struct search *search, const struct vnf_rule *rule)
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
		search->tables[t] = create_table(socket, t);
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

void bench_tuples(struct bench *bench)
{
	if (bench->path)
		errx(EXIT_FAILURE, "rte_hash cannot hold the port ranges of %s", bench->path);

	int socket = dpdk_start();
	struct trace trace = bench_trace(bench);

	trace.count -= trace.count % MEASURE_BURST;

	struct search theirs = { .trace = &trace };
	struct rules_run ours = { rules_load(&bench->set, VNF_SIMD_AUTO, 0), NULL, &bench->set,
				  &trace };
	struct contender times[] = {
		{ "single", rules_pass_single, &ours, .operations = trace.count },
		{ "hash_single", dpdk_pass_single, &theirs, .operations = trace.count },
		{ "bulk", rules_pass_bulk, &ours, .operations = trace.count },
		{ "hash_bulk", dpdk_pass_bulk, &theirs, .operations = trace.count },
	};

	for (size_t i = 0; i < bench->set.count; i++)
		add_rule(socket, &theirs, &bench->set.rules[i]);
	bench_measure(bench, times, ARRAY_SIZE(times));
	for (size_t i = 0; i < ARRAY_SIZE(times); i++)
		bench_report(times[i].name, times[i].ns);

	for (size_t t = 0; t < theirs.tuples; t++)
		rte_hash_free(theirs.tables[t]);
	vnf_classifier_destroy(ours.classifier);
	trace_free(&trace);
}

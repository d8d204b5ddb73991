// SPDX-License-Identifier: BSD-2-Clause
/* Bulk lookups beside rte_acl's, with its best algorithm and burst for the set. */
#include <arpa/inet.h>
#include <err.h>
#include <string.h>

#include <rte_acl.h>

#include "bench.h"

#define MAX_BURST 256
#define FIELDS 5

/* In network byte order, and grouped in fours as rte_acl reads them. */
struct packet {
	uint8_t protocol;
	uint32_t src, dst;
	uint16_t src_port, dst_port;
};

RTE_ACL_RULE_DEF(acl_rule, FIELDS);

static const struct rte_acl_config config = {
	.num_categories = 1,
	.num_fields = FIELDS,
	.defs = {
		{ RTE_ACL_FIELD_TYPE_BITMASK, 1, 0, 0, offsetof(struct packet, protocol) },
		{ RTE_ACL_FIELD_TYPE_MASK, 4, 1, 1, offsetof(struct packet, src) },
		{ RTE_ACL_FIELD_TYPE_MASK, 4, 2, 2, offsetof(struct packet, dst) },
		{ RTE_ACL_FIELD_TYPE_RANGE, 2, 3, 3, offsetof(struct packet, src_port) },
		{ RTE_ACL_FIELD_TYPE_RANGE, 2, 4, 3, offsetof(struct packet, dst_port) },
	},
};

static const char *const algorithms[] = {
	[RTE_ACL_CLASSIFY_SCALAR] = "scalar",	    [RTE_ACL_CLASSIFY_SSE] = "SSE",
	[RTE_ACL_CLASSIFY_AVX2] = "AVX2",	    [RTE_ACL_CLASSIFY_NEON] = "NEON",
	[RTE_ACL_CLASSIFY_ALTIVEC] = "AltiVec",	    [RTE_ACL_CLASSIFY_AVX512X16] = "AVX512x16",
	[RTE_ACL_CLASSIFY_AVX512X32] = "AVX512x32",
};

/* rte_acl and its input, all prepared before the clock starts. */
struct acl_run {
	struct rte_acl_ctx *acl;
	struct packet *packets;
	const uint8_t **pointers;
	uint32_t *answers; /* one more than our ids, as it keeps 0 for no match */
	size_t count, burst;
	enum rte_acl_classify_alg algorithm;
};

static size_t dpdk_pass(const void *context)
{
	const struct acl_run *run = context;
	size_t wrong = 0;

	for (size_t first = 0; first < run->count; first += run->burst) {
		size_t count = MIN(run->count - first, run->burst);
		uint32_t results[MAX_BURST];

		wrong += rte_acl_classify_alg(run->acl, run->pointers + first, results, count, 1,
					      run->algorithm) ||
			 memcmp(results, run->answers + first, count * sizeof(*results));
	}
	return wrong;
}

static void add_rule(struct rte_acl_ctx *acl, const struct vnf_rule *rule)
{
	bool any = rule->protocol == VNF_ANY_PROTOCOL;
	struct acl_rule theirs = {
		.data = { 1, RTE_ACL_MAX_PRIORITY - rule->id, rule->id + 1 },
		.field = {
			{ .value.u8 = any ? 0 : rule->protocol, .mask_range.u8 = any ? 0 : UINT8_MAX },
			{ .value.u32 = ntohl(rule->ip.v4.src), .mask_range.u32 = rule->src_prefix_len },
			{ .value.u32 = ntohl(rule->ip.v4.dst), .mask_range.u32 = rule->dst_prefix_len },
			{ .value.u16 = rule->src_ports.first, .mask_range.u16 = rule->src_ports.last },
			{ .value.u16 = rule->dst_ports.first, .mask_range.u16 = rule->dst_ports.last },
		},
	};

	if (rule->family != VNF_IPV4 || rte_acl_add_rules(acl, (struct rte_acl_rule *)&theirs, 1))
		errx(EXIT_FAILURE, "cannot give rte_acl the rule on line %u", rule->id + 1);
}

static void build(struct acl_run *run, const struct rule_set *set)
{
	struct rte_acl_param parameters = { "acl", dpdk_start(), RTE_ACL_RULE_SZ(FIELDS),
					    set->count };

	run->acl = rte_acl_create(&parameters);
	if (!run->acl)
		errx(EXIT_FAILURE, "cannot make an rte_acl");
	for (size_t i = 0; i < set->count; i++)
		add_rule(run->acl, &set->rules[i]);

	uint64_t start_ns = measure_now_ns();

	if (rte_acl_build(run->acl, &config))
		errx(EXIT_FAILURE, "cannot build the rte_acl");
	bench_report("build", (double)(measure_now_ns() - start_ns));
}

static void convert_trace(struct acl_run *run, const struct trace *trace)
{
	run->count = trace->count;
	run->packets = calloc(trace->count, sizeof(*run->packets));
	run->pointers = calloc(trace->count, sizeof(*run->pointers));
	run->answers = calloc(trace->count, sizeof(*run->answers));
	if (!run->packets || !run->pointers || !run->answers)
		errx(EXIT_FAILURE, "out of memory");
	for (size_t i = 0; i < trace->count; i++) {
		const struct vnf_header *header = &trace->headers[i];

		run->packets[i] =
			(struct packet){ header->protocol, header->ip.v4.src, header->ip.v4.dst,
					 htons(header->src_port), htons(header->dst_port) };
		run->pointers[i] = (const uint8_t *)&run->packets[i];
		run->answers[i] = trace->answers[i] + 1;
	}
}

static void choose_fastest(struct bench *bench, struct acl_run *run)
{
	struct acl_run tries[ARRAY_SIZE(algorithms) * 2];
	struct contender times[ARRAY_SIZE(tries)];
	size_t count = 0, best = 0;

	for (size_t i = RTE_ACL_CLASSIFY_SCALAR * 2; i < ARRAY_SIZE(tries); i++) {
		if (rte_acl_set_ctx_classify(run->acl, i / 2))
			continue;
		tries[count] = *run;
		tries[count].algorithm = i / 2;
		tries[count].burst = i % 2 ? MAX_BURST : MEASURE_BURST;
		times[count] = (struct contender){ algorithms[i / 2], dpdk_pass, &tries[count],
						   .operations = run->count };
		count++;
	}
	if (!count)
		errx(EXIT_FAILURE, "rte_acl has no algorithm for this CPU");
	if (measure(times, count, bench->quick ? 1 : 3, &bench->error))
		errx(EXIT_FAILURE, "%s", bench->error.text);
	for (size_t i = 1; i < count; i++)
		if (times[i].ns < times[best].ns)
			best = i;
	*run = tries[best];
}

void bench_acl(struct bench *bench)
{
	struct trace trace = bench_trace(bench);
	struct acl_run theirs = { 0 };
	struct rules_run ours = { rules_load(&bench->set, VNF_SIMD_AUTO, 0), NULL, &bench->set,
				  &trace };
	struct contender times[] = {
		{ "bulk", rules_pass_bulk, &ours, .operations = trace.count },
		{ "acl", dpdk_pass, &theirs, .operations = trace.count },
	};

	build(&theirs, &bench->set);
	convert_trace(&theirs, &trace);
	choose_fastest(bench, &theirs);
	bench_measure(bench, times, ARRAY_SIZE(times));
	for (size_t i = 0; i < ARRAY_SIZE(times); i++)
		bench_report(times[i].name, times[i].ns);

	rte_acl_free(theirs.acl);
	free(theirs.packets);
	free(theirs.pointers);
	free(theirs.answers);
	vnf_classifier_destroy(ours.classifier);
	trace_free(&trace);
}

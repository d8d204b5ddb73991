// SPDX-License-Identifier: BSD-2-Clause
/* Single and bulk lookups, beside DBTable's if it is there. */
#include <netinet/in.h>

#include "bench.h"
#include "dbtable.h"
#include "require.h"
#include "workload/random.h"

/* Frees the trace. */
static void compare(struct bench *bench, struct trace *trace)
{
	struct rules_run ours = { rules_load(&bench->set, VNF_SIMD_AUTO, 0), NULL, &bench->set,
				  trace };
	struct dbtable *theirs = dbtable_create(&bench->set, trace);
	struct vnf_classifier_info info = { .size = sizeof(info) };
	struct contender times[] = {
		{ "single", rules_pass_single, &ours, .operations = trace->count },
		{ "bulk", rules_pass_bulk, &ours, .operations = trace->count },
		{ "dbtable", dbtable_pass_single, theirs, .operations = trace->count },
	};
	size_t count = ARRAY_SIZE(times) - !theirs;

	bench_measure(bench, times, count);
	for (size_t i = 0; i < count; i++)
		bench_report(times[i].name, times[i].ns);
	vnf_classifier_get_info(ours.classifier, &info);
	bench_report("trees", info.tuples);
	bench_report("bytes", (double)info.memory_bytes);

	dbtable_destroy(theirs);
	vnf_classifier_destroy(ours.classifier);
	trace_free(trace);
}

void bench_lookups(struct bench *bench)
{
	struct trace trace = bench_trace(bench);

	compare(bench, &trace);
}

/* Such headers match only the widest rules, which come last, so no search can end early. */
void bench_strays(struct bench *bench)
{
	struct trace trace = { .count = bench->quick ? 1 << 10 : 1 << 15 };
	uint64_t random = 1;

	trace.headers = allocate(trace.count, sizeof(*trace.headers));
	for (struct vnf_header *header = trace.headers; header < trace.headers + trace.count;
	     header++) {
		header->family = VNF_IPV4;
		header->protocol = random_below(&random, 2) ? IPPROTO_TCP : IPPROTO_UDP;
		header->src_port = random_next(&random);
		header->dst_port = random_next(&random);
		header->ip.v4.src = random_next(&random);
		header->ip.v4.dst = random_next(&random);
	}
	bench_solve(bench, &trace);
	compare(bench, &trace);
}

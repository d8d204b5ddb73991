// SPDX-License-Identifier: BSD-2-Clause
/* ClassBench's rules and traces, and the captures that halobench takes headers from. */
#include "fuzz.h"

#include "workload/classbench.h"
#include "workload/capture.h"

/* Whatever is accepted, the classifier must take it, and agree with a linear search. */
static void try_rules(void)
{
	CLEANUP(rule_set_free) struct rule_set set = { 0 };
	CLEANUP(trace_free) struct trace trace = { 0 };
	struct error error = { "" };

	if (!fuzz_accepted(classbench_read_rules(FUZZ_FILE, &set, &error) == 0, &error))
		return;

	CLEANUP(vnf_classifier_destroy)
	struct vnf_classifier *classifier = rules_load(&set, VNF_SIMD_AUTO, 1, &error);

	assert(classifier && trace_generate(&trace, &set, 8, 1, &error) == 0);
	for (size_t i = 0; i < trace.count; i++)
		assert(vnf_classifier_lookup(classifier, &trace.headers[i]) ==
		       rules_search(&set, &trace.headers[i]));
}

void fuzz_one(const struct input *input)
{
	CLEANUP(trace_free) struct trace trace = { 0 };
	struct error error = { "" };
	size_t count;

	fuzz_accepted(classbench_read_trace(fuzz_file(input), &trace, &error) == 0, &error);
	try_rules();

	CLEANUP(free) struct vnf_header *headers = capture_read(FUZZ_FILE, &count, &error);

	fuzz_accepted(headers, &error);
}

// SPDX-License-Identifier: BSD-2-Clause
/* ClassBench's rules and traces, and the captures that halobench takes headers from. */
#include "fuzz.h"

#include "workload/rules.h"

/* Whatever is accepted, the classifier must take it, and agree with a linear search. */
static void try_rules(void)
{
	CLEAR(rule_set_free) struct rule_set set = { 0 };
	CLEAR(trace_free) struct trace trace = { 0 };
	struct error error = { "" };

	if (!fuzz_accepted(classbench_read_rules(FUZZ_FILE, &set, &error) == 0, &error))
		return;

	CLEANUP(vnf_classifier_destroy)
	struct vnf_classifier *classifier = rules_load(&set, VNF_SIMD_AUTO, 1);

	trace = trace_generate(&set, 8, 1);
	for (size_t i = 0; i < trace.count; i++)
		assert(vnf_classifier_lookup(classifier, &trace.headers[i]) ==
		       rules_search(&set, &trace.headers[i]));
}

void fuzz_one(const struct input *input)
{
	CLEAR(trace_free) struct trace trace = { 0 }, captured = { 0 };
	struct error error = { "" };

	fuzz_accepted(classbench_read_trace(fuzz_file(input), &trace, &error) == 0, &error);
	try_rules();
	fuzz_accepted(capture_read(FUZZ_FILE, &captured, &error) == 0, &error);
}

// SPDX-License-Identifier: BSD-2-Clause
/* Three kinds of change: a rule goes and comes back, new rules replace old ones, and a first load.
 */
#include <sys/param.h>

#include "bench.h"
#include "dbtable.h"
#include "require.h"
#include "workload/random.h"

static void time_putting_back(struct bench *bench, struct vnf_classifier *classifier)
{
	const struct rule_set *set = &bench->set;
	struct trace trace = trace_generate(set, 1 << 10, 1);
	struct rules_run ours = { classifier, NULL, set, &trace };

	trace.count = MIN(trace.count, ((size_t)1 << 24) / set->count);
	trace_solve(&trace, set);

	struct dbtable *theirs = dbtable_create(set, &trace);
	struct contender times[] = {
		{ "back", rules_pass_update, &ours, .operations = 2 * set->count },
		{ "dbtable", dbtable_pass_update, theirs, .operations = 2 * set->count },
	};
	struct contender after = { "a lookup after the updates", rules_pass_single, &ours,
				   .operations = trace.count };
	size_t count = ARRAY_SIZE(times) - !theirs;

	bench->rounds = MIN(bench->rounds, 3);
	bench_measure(bench, times, count);
	bench_measure(bench, &after, 1);
	for (size_t i = 0; i < count; i++)
		bench_report(times[i].name, times[i].ns);
	dbtable_destroy(theirs);
	trace_free(&trace);
}

/* Half of the rules are in at any time, in random order. Every rule is replaced twice. */
static void time_replacing(const struct rule_set *set)
{
	struct vnf_rule *rules = allocate(set->count, sizeof(*rules));
	size_t half = set->count / 2;
	uint64_t random = 1;

	for (size_t i = 0; i < set->count; i++) {
		size_t other = random_below(&random, i + 1);

		rules[i] = rules[other];
		rules[other] = set->rules[i];
	}

	struct vnf_classifier *classifier =
		rules_load(&(struct rule_set){ rules, half }, VNF_SIMD_AUTO, 0);
	uint64_t start_ns = measure_now_ns();

	for (size_t i = 0; i < set->count; i++) {
		require(vnf_classifier_add(classifier, &rules[(i + half) % set->count]),
			"add a rule");
		require(vnf_classifier_remove(classifier, rules[i].id), "remove a rule");
	}
	bench_report("replace", (double)(measure_now_ns() - start_ns) / (2 * (double)set->count));
	vnf_classifier_destroy(classifier);
	free(rules);
}

/* Reading the clock takes a system call, so the longest pause is that of a few additions. */
static struct vnf_classifier *time_loading(const struct rule_set *set)
{
	struct vnf_classifier *classifier;
	uint64_t start_ns = measure_now_ns(), last_ns = start_ns, longest_ns = 0;

	require(vnf_classifier_create(NULL, &classifier), "make a classifier");
	for (size_t i = 1; i <= set->count; i++) {
		require(vnf_classifier_add(classifier, &set->rules[i - 1]), "add a rule");
		if (i % 16 && i < set->count)
			continue;

		uint64_t now_ns = measure_now_ns();

		longest_ns = MAX(longest_ns, now_ns - last_ns);
		last_ns = now_ns;
	}
	bench_report("load", (double)(last_ns - start_ns) / (double)set->count);
	bench_report("pause", (double)longest_ns);
	return classifier;
}

void bench_updates(struct bench *bench)
{
	struct vnf_classifier *classifier = time_loading(&bench->set);

	time_putting_back(bench, classifier);
	vnf_classifier_destroy(classifier);
	time_replacing(&bench->set);
}

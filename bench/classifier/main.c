// SPDX-License-Identifier: BSD-2-Clause
/* classifier_peers [--quick] TEST (FILE.rules | random|clustered TUPLES SEED) */
#include <err.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "bench.h"
#include "require.h"

#define MIN_HEADERS ((size_t)1 << 15)
#define QUICK_HEADERS ((size_t)1 << 10)
#define LINEAR_STEPS ((size_t)1 << 25)

static const struct {
	const char *name;
	void (*run)(struct bench *bench);
} tests[] = {
	{ "lookups", bench_lookups }, { "strays", bench_strays }, { "updates", bench_updates },
	{ "acl", bench_acl },	      { "tuples", bench_tuples },
};

static void check(const struct bench *bench, bool failed)
{
	if (failed)
		errx(EXIT_FAILURE, "%s", bench->error.text);
}

void bench_measure(struct bench *bench, struct contender *contenders, size_t count)
{
	check(bench, measure(contenders, count, bench->rounds, &bench->error));
}

void bench_report(const char *name, double value)
{
	printf("\nfigure %s %f\n", name, value);
}

void bench_solve(const struct bench *bench, struct trace *trace)
{
	struct vnf_classifier *classifier = rules_load(&bench->set, VNF_SIMD_AUTO, 0);

	trace->answers = allocate(trace->count, sizeof(*trace->answers));
	vnf_classifier_lookup_bulk(classifier, trace->headers, trace->count, trace->answers);
	vnf_classifier_destroy(classifier);
	for (size_t i = 0; i < MIN(trace->count, LINEAR_STEPS / bench->set.count); i++)
		if (trace->answers[i] != rules_search(&bench->set, &trace->headers[i]))
			errx(EXIT_FAILURE, "the classifier is wrong about header %zu", i);
}

struct trace bench_trace(struct bench *bench)
{
	char path[PATH_MAX] = "";
	struct trace trace;

	if (bench->path)
		snprintf(path, sizeof(path), "%.*s.trace",
			 (int)(strrchr(bench->path, '.') - bench->path), bench->path);
	if (!access(path, F_OK))
		check(bench, classbench_read_trace(path, &trace, &bench->error));
	else if (bench->quick)
		trace = trace_generate(&bench->set, QUICK_HEADERS, 1);
	else
		trace = trace_generate(&bench->set, MAX(MIN_HEADERS, bench->set.count), 1);
	bench_solve(bench, &trace);
	return trace;
}

static bool read_set(struct bench *bench, char **words, int count)
{
	if (count == 1 && strstr(words[0], ".rules")) {
		bench->path = words[0];
		check(bench, classbench_read_rules(bench->path, &bench->set, &bench->error));
		return true;
	}

	unsigned long tuples = count == 3 ? strtoul(words[1], NULL, 10) : 0;

	if (!tuples || tuples > RULES_MAX_TUPLES)
		return false;
	bench->set = rules_generate(strcmp(words[0], "random") ? RULES_CLUSTERED : RULES_RANDOM,
				    tuples, strtoul(words[2], NULL, 10));
	return true;
}

int main(int argc, char **argv)
{
	struct bench bench = { .quick = argc > 1 && !strcmp(argv[1], "--quick") };
	int first = 1 + bench.quick;

	bench.rounds = bench.quick ? 1 : 7;
	for (size_t i = 0; first < argc && i < ARRAY_SIZE(tests); i++) {
		if (strcmp(argv[first], tests[i].name) ||
		    !read_set(&bench, argv + first + 1, argc - first - 1))
			continue;
		bench_report("rules", (double)bench.set.count);
		tests[i].run(&bench);
		rule_set_free(&bench.set);
		return EXIT_SUCCESS;
	}
	errx(2, "usage: [--quick] lookups|strays|updates|acl|tuples "
		"(FILE.rules | random|clustered TUPLES SEED)");
}

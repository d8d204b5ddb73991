// SPDX-License-Identifier: BSD-2-Clause
/* Times lookups in software and through the emulation. Prints a line of samples for each way. */
#include "workload/flows.h"
#include "workload/rules.h"
#include "common/log.h"

#include <vnf/halo.h>

#define KEY_SIZE 16
#define FLOWS 49152
#define FEW_FLOWS 16
#define TUPLES 20
#define LOOKUPS 16384

DEFINE_CLEANUP(struct vnf_halo *, vnf_halo_destroy)
DEFINE_CLEANUP(struct vnf_halo_classifier *, vnf_halo_classifier_detach)

struct table_run {
	struct vnf_halo_table *attached;
	struct vnf_halo_line *line;
	const struct queries *queries;
};

struct batch_run {
	struct vnf_halo_classifier *attached;
	const struct trace *trace;
};

static size_t pass_blocking(const void *context)
{
	const struct table_run *run = context;
	size_t wrong = 0;
	uint64_t value;

	for (size_t i = 0; i < run->queries->count; i++) {
		const char *key = run->queries->keys + i * run->queries->stride;

		wrong += vnf_halo_lookup_b(run->attached, key, &value) || value != flows_value(key);
	}
	return wrong;
}

static size_t pass_nonblocking(const void *context)
{
	const struct table_run *run = context;
	size_t stride = run->queries->stride, wrong = 0;

	for (size_t i = 0; i < run->queries->count; i += VNF_HALO_LINE_SLOTS) {
		const char *keys = run->queries->keys + i * stride;

		for (unsigned int slot = 0; slot < VNF_HALO_LINE_SLOTS; slot++)
			wrong += !!vnf_halo_lookup_nb(run->attached, keys + slot * stride,
						      run->line, slot);
		vnf_halo_line_wait(run->line);
		for (unsigned int slot = 0; slot < VNF_HALO_LINE_SLOTS; slot++) {
			const uint64_t *value = vnf_halo_line_value(run->line, slot);

			wrong += !value || *value != flows_value(keys + slot * stride);
		}
	}
	return wrong;
}

static size_t pass_batch(const void *context)
{
	const struct batch_run *run = context;
	size_t wrong = 0;
	uint32_t id;

	for (size_t i = 0; i < run->trace->count; i++)
		wrong += vnf_halo_classify(run->attached, &run->trace->headers[i], &id) ||
			 id != run->trace->answers[i];
	return wrong;
}

static int report(const char *workload, struct contender *contenders, size_t count,
		  unsigned int rounds, struct error *error)
{
	int result = measure(contenders, count, rounds, error);

	for (size_t i = 0; !result && i < count; i++) {
		printf("%s\t%s", workload, contenders[i].name);
		for (unsigned int round = 0; round < rounds; round++)
			printf("\t%.2f", contenders[i].samples_ns[round]);
		putchar('\n');
	}
	return result;
}

static int time_table(struct vnf_halo *halo, const char *workload, uint64_t flows,
		      unsigned int rounds, struct error *error)
{
	struct vnf_table_options options = { sizeof(options), FLOWS * 4 / 3, KEY_SIZE,
					     sizeof(uint64_t), .seed = 1 };
	CLEANUP(vnf_table_destroy) struct vnf_table *table = NULL;
	CLEAR(queries_free) struct queries queries = { NULL, KEY_SIZE, LOOKUPS, true };
	struct table_run emulated = { .queries = &queries };
	int result = vnf_table_create(&options, &table)
			     ?: vnf_halo_attach(halo, table, &emulated.attached)
			     ?: vnf_halo_line_create(halo, &emulated.line);

	if (result)
		return error_errno(error, result, "cannot set up the table");

	struct flows_run software = { table, &queries };
	struct contender contenders[] = {
		{ "software: vnf_table_lookup", flows_pass_single, &software,
		  .operations = LOOKUPS },
		{ "software: vnf_table_lookup_bulk", flows_pass_bulk, &software,
		  .operations = LOOKUPS },
		{ "emulation: LOOKUP_B", pass_blocking, &emulated, .operations = LOOKUPS },
		{ "emulation: LOOKUP_NB, 8 a line", pass_nonblocking, &emulated,
		  .operations = LOOKUPS },
	};

	flows_fill(table, KEY_SIZE, FLOWS);
	queries_draw(&queries, KEY_SIZE, flows);
	return report(workload, contenders, ARRAY_SIZE(contenders), rounds, error);
}

static int time_classifier(struct vnf_halo *halo, unsigned int rounds, struct error *error)
{
	CLEAR(rule_set_free) struct rule_set set = rules_generate(RULES_RANDOM, TUPLES, 1);
	CLEAR(trace_free) struct trace trace = trace_generate(&set, LOOKUPS / 4, 1);
	CLEANUP(vnf_classifier_destroy)
	struct vnf_classifier *classifier = rules_load(&set, VNF_SIMD_AUTO, 1);
	CLEANUP(vnf_halo_classifier_detach) struct vnf_halo_classifier *attached = NULL;

	trace_solve(&trace, &set);

	int result = vnf_halo_classifier_attach(halo, classifier, &attached);
	struct rules_run software = { .classifier = classifier, .set = &set, .trace = &trace };
	struct batch_run emulated = { attached, &trace };
	struct contender contenders[] = {
		{ "software: vnf_classifier_lookup", rules_pass_single, &software,
		  .operations = trace.count },
		{ "emulation: vnf_halo_classify", pass_batch, &emulated,
		  .operations = trace.count },
	};

	if (result)
		return error_errno(error, result, "cannot attach the classifier");
	return report("20 tuples", contenders, ARRAY_SIZE(contenders), rounds, error);
}

/* Takes "quick" and "kernel" as arguments. */
int main(int argc, char **argv)
{
	struct vnf_halo_options options = { .size = sizeof(options), .threads = 1 };
	CLEANUP(vnf_halo_destroy) struct vnf_halo *halo = NULL;
	CLEANUP(vnf_halo_destroy) struct vnf_halo *hybrid = NULL;
	unsigned int rounds = 31;
	struct error error;

	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "kernel"))
			options.backend = VNF_HALO_KERNEL;
		else
			rounds = 3;
	}

	int result = vnf_halo_create(&options, &halo);

	options.flags = VNF_HALO_HYBRID;
	result = result ?: vnf_halo_create(&options, &hybrid);
	if (result)
		error_format_errno(&error, result, "cannot start the engines");
	if (result || time_table(halo, "49,152 flows", FLOWS, rounds, &error) ||
	    time_table(hybrid, "16 flows, hybrid", FEW_FLOWS, rounds, &error) ||
	    time_classifier(halo, rounds, &error))
		return log_failure(&error);
	return EXIT_SUCCESS;
}

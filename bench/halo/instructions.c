// SPDX-License-Identifier: BSD-2-Clause
/*
 * Prints the instructions that libvnf's bulk lookups run for each key: the table's, which is the
 * model's bulk_instructions, and the classifier's on the model's 20 tuples. It steps through a
 * child, so it needs no hardware counter.
 */
#include "model/tuples.h"
#include "workload/flows.h"
#include "common/log.h"

#include <math.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#define KEY_SIZE 16
#define FLOWS 196608 /* enough that the lookup prefetches */
#define TUPLES 20
#define BURST 32
#define KEYS 512

struct job {
	/* Looks up a burst, and returns how many keys it found. */
	size_t (*burst)(const struct job *job, size_t first);
	const void *subject;
	union {
		const void *keys[KEYS];
		struct vnf_header headers[KEYS];
	};
};

static size_t table_burst(const struct job *job, size_t first)
{
	uint64_t values[BURST];

	return vnf_table_lookup_bulk(job->subject, job->keys + first, BURST, values, NULL);
}

static size_t classifier_burst(const struct job *job, size_t first)
{
	uint32_t ids[BURST];
	size_t found = 0;

	vnf_classifier_lookup_bulk(job->subject, job->headers + first, BURST, ids);
	for (size_t i = 0; i < BURST; i++)
		found += ids[i] != VNF_NO_MATCH;
	return found;
}

static int look_up(const struct job *job, size_t count)
{
	size_t found = 0;

	if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) || raise(SIGSTOP))
		return EXIT_FAILURE;
	for (size_t i = 0; i < count; i += BURST)
		found += job->burst(job, i);
	return found == count ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* NAN if the child could not be traced, or missed a key. */
static double count_steps(const struct job *job, size_t count)
{
	pid_t child = fork();
	double steps = 0;
	int status = -1;

	if (!child)
		_exit(look_up(job, count));
	while (child > 0 && waitpid(child, &status, 0) == child && WIFSTOPPED(status) &&
	       !ptrace(PTRACE_SINGLESTEP, child, NULL, NULL))
		steps++;
	return status ? NAN : steps;
}

static double steps_per_key(const struct job *job)
{
	return (count_steps(job, KEYS) - count_steps(job, 0)) / KEYS;
}

static double count_table(enum vnf_simd simd)
{
	CLEANUP(vnf_table_destroy)
	struct vnf_table *table = flows_new_table(FLOWS * 4 / 3, KEY_SIZE, 1, simd);
	CLEAR(queries_free) struct queries queries = { NULL, KEY_SIZE, KEYS, true };
	struct job job = { .burst = table_burst, .subject = table };

	flows_fill(table, KEY_SIZE, FLOWS);
	queries_draw(&queries, KEY_SIZE, FLOWS);
	for (size_t i = 0; i < KEYS; i++)
		job.keys[i] = queries.keys + i * queries.stride;
	return steps_per_key(&job);
}

static double count_classifier(enum vnf_simd simd)
{
	struct tuple_space *space = tuple_space_random(TUPLES);
	CLEANUP(vnf_classifier_destroy)
	struct vnf_classifier *classifier = rules_load(&space->set, simd, 1);
	struct job job = { .burst = classifier_burst, .subject = classifier };

	for (size_t i = 0; i < KEYS; i++)
		job.headers[i] = tuple_space_header(space, i);
	tuple_space_free(space);
	return steps_per_key(&job);
}

int main(void)
{
	enum vnf_simd simd = vnf_simd_supported(VNF_SIMD_AVX2) ? VNF_SIMD_AVX2 : VNF_SIMD_PORTABLE;
	double table = count_table(simd), classifier = count_classifier(simd);

	if (isnan(table) || isnan(classifier)) {
		log_error("cannot step through the lookups; is ptrace allowed?");
		return EXIT_FAILURE;
	}
	printf("%s %.1f %.1f\n", vnf_simd_name(simd), table, classifier);
	return EXIT_SUCCESS;
}

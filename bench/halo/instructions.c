// SPDX-License-Identifier: BSD-2-Clause
/*
 * Prints the instructions that vnf_table_lookup_bulk() runs for each key, which is the model's
 * bulk_instructions. It steps through a child, so it needs no hardware counter.
 */
#include "workload/flows.h"
#include "common/log.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#define KEY_SIZE 16
#define FLOWS 196608 /* enough that the lookup prefetches */
#define BURST 32
#define KEYS 1024

static int look_up(const struct vnf_table *table, const struct queries *queries, size_t count)
{
	static const void *keys[KEYS];
	uint64_t values[BURST];
	size_t found = 0;

	for (size_t i = 0; i < KEYS; i++)
		keys[i] = queries->keys + i * queries->stride;
	if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) || raise(SIGSTOP))
		return EXIT_FAILURE;
	for (size_t i = 0; i < count; i += BURST)
		found += vnf_table_lookup_bulk(table, keys + i, BURST, values, NULL);
	return found == count ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Returns -1 if the child could not be traced, or missed a key. */
static long count_steps(const struct vnf_table *table, const struct queries *queries, size_t count)
{
	pid_t child = fork();
	long steps = 0;
	int status = -1;

	if (!child)
		_exit(look_up(table, queries, count));
	while (child > 0 && waitpid(child, &status, 0) == child && WIFSTOPPED(status) &&
	       !ptrace(PTRACE_SINGLESTEP, child, NULL, NULL))
		steps++;
	return status ? -1 : steps;
}

int main(void)
{
	struct vnf_table_options options = {
		sizeof(options),
		FLOWS * 4 / 3,
		KEY_SIZE,
		sizeof(uint64_t),
		.seed = 1,
		.simd = vnf_simd_supported(VNF_SIMD_AVX2) ? VNF_SIMD_AVX2 : VNF_SIMD_PORTABLE,
	};
	CLEANUP(vnf_table_destroy) struct vnf_table *table = NULL;
	CLEAR(queries_free) struct queries queries = { NULL, KEY_SIZE, KEYS, true };
	struct error error = { "cannot create the table" };

	if (vnf_table_create(&options, &table))
		return log_failure(&error);
	flows_fill(table, KEY_SIZE, FLOWS);
	queries_draw(&queries, KEY_SIZE, FLOWS);

	long without = count_steps(table, &queries, 0), with = count_steps(table, &queries, KEYS);

	if (without < 0 || with < 0) {
		log_error("cannot step through the lookups; is ptrace allowed?");
		return EXIT_FAILURE;
	}
	printf("%s %.1f\n", vnf_simd_name(options.simd), (double)(with - without) / KEYS);
	return EXIT_SUCCESS;
}

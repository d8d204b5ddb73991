// SPDX-License-Identifier: BSD-2-Clause
#include <vnf/kernel.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>

#define NS_PER_S 1000000000ULL

static uint64_t shift_ns;

/* A kernel without time namespaces has no such file. */
static void read_shift(void)
{
	FILE *file = fopen("/proc/self/timens_offsets", "re");
	char line[64], *end;

	if (!file)
		return;
	if (fgets(line, sizeof(line), file)) { /* "monotonic SECONDS NANOSECONDS" */
		shift_ns = strtoll(line + strcspn(line, " "), &end, 10) * NS_PER_S;
		shift_ns += strtoll(end, NULL, 10);
	}
	fclose(file);
}

uint64_t vnf_now_ns(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct timespec now;

	pthread_once(&once, read_shift);
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec - shift_ns;
}

bool vnf_programs_preemptible(void)
{
	struct utsname system;

	return uname(&system) != 0 || strstr(system.version, "PREEMPT_RT");
}

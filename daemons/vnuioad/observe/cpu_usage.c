// SPDX-License-Identifier: BSD-2-Clause
#include "observe/cpu_usage.h"

#include "common/sysfs.h"

#include <string.h>
#include <time.h>

/* Threads' times come in ticks, so they are read only once there are a few ticks to share out. */
#define LOCATE_AFTER_S 0.05

struct watched {
	struct thread thread;
	double seconds;
};

struct cpu_usage {
	pid_t pid;
	double seconds, located_seconds;
	struct cpu_use use;
	size_t count;
	struct watched threads[];
};

static bool is_watched(const struct thread *thread)
{
	return thread->role != THREAD_EMULATOR;
}

static double process_seconds(pid_t pid)
{
	struct timespec time;
	clockid_t clock;

	if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) < 0)
		return -1;
	return time.tv_sec + time.tv_nsec / 1e9;
}

static double total_seconds(const struct cpu_usage *meter)
{
	double seconds = process_seconds(meter->pid);

	for (size_t i = 0; seconds >= 0 && i < meter->count; i++) {
		if (meter->threads[i].thread.role != THREAD_KERNEL_VHOST)
			continue;

		double own = process_seconds(meter->threads[i].thread.tid);

		seconds += MAX(own, 0);
	}
	return seconds;
}

struct cpu_usage *cpu_usage_new(pid_t pid, const struct threads *threads)
{
	CLEANUP(free)
	struct cpu_usage *meter =
		calloc(1, sizeof(*meter) + threads->count * sizeof(meter->threads[0]));

	if (!meter)
		return NULL;
	meter->pid = pid;
	meter->located_seconds = -LOCATE_AFTER_S;
	for (size_t i = 0; i < threads->count; i++) {
		if (is_watched(&threads->items[i]))
			meter->threads[meter->count++].thread = threads->items[i];
	}
	meter->seconds = total_seconds(meter);
	return meter->seconds < 0 ? NULL : TAKE(meter);
}

bool cpu_usage_watches(const struct cpu_usage *meter, pid_t pid, const struct threads *threads)
{
	size_t at = 0;

	for (size_t i = 0; i < threads->count; i++) {
		if (is_watched(&threads->items[i]) &&
		    (at == meter->count ||
		     meter->threads[at++].thread.tid != threads->items[i].tid))
			return false;
	}
	return meter->pid == pid && at == meter->count;
}

/* Returns the CPU that the thread last ran on, or -1. Fields are as proc(5) numbers them. */
static int read_thread(pid_t tid, double *seconds)
{
	char text[1024];
	uint64_t ticks = 0;

	if (sysfs_read(text, sizeof(text), "/proc/%d/task/%d/stat", tid, tid) < 0)
		return -1;

	const char *at = strrchr(text, ')');

	for (int field = 3; at && (at = strchr(at + 1, ' ')); field++) {
		if (field == 14 || field == 15)
			ticks += strtoull(at, NULL, 10);
		if (field == 39) {
			*seconds = (double)ticks / sysconf(_SC_CLK_TCK);
			return strtol(at, NULL, 10);
		}
	}
	return -1;
}

static void credit(struct cpu_use *use, const struct topology *topology,
		   const struct cpuset *usable, int cpu, double seconds)
{
	int node = topology_index_of_cpu(topology, cpu);

	if (node >= 0 && cpuset_has(usable, cpu))
		use->shares[node] += seconds;
}

/* Each thread's time goes to where it last ran, and what is left to where the main thread did. */
static void locate(struct cpu_usage *meter, const struct topology *topology,
		   const struct cpuset *usable)
{
	struct cpu_use *use = &meter->use;
	double elapsed = meter->seconds - meter->located_seconds, counted = 0, now = 0;

	*use = (struct cpu_use){ 0 };
	for (struct watched *at = meter->threads; at < meter->threads + meter->count; at++) {
		int cpu = read_thread(at->thread.tid, &now);

		if (cpu < 0 || now < at->seconds)
			continue;
		credit(use, topology, usable, cpu, now - at->seconds);
		use->vcpu_share += at->thread.role == THREAD_VCPU ? now - at->seconds : 0;
		counted += now - at->seconds;
		at->seconds = now;
	}
	credit(use, topology, usable, read_thread(meter->pid, &now), MAX(elapsed - counted, 0));
	for (int node = 0; node < topology->node_count; node++)
		use->shares[node] /= MAX(elapsed, counted);
	use->vcpu_share /= MAX(elapsed, counted);
	meter->located_seconds = meter->seconds;
}

const struct cpu_use *cpu_usage_read(struct cpu_usage *meter, const struct topology *topology,
				     const struct cpuset *usable)
{
	double before = meter->seconds, now = total_seconds(meter);

	if (now < 0)
		return NULL;
	meter->seconds = now;
	if (now - meter->located_seconds >= LOCATE_AFTER_S)
		locate(meter, topology, usable);
	meter->use.seconds = MAX(now - before, 0);
	return &meter->use;
}

// SPDX-License-Identifier: BSD-2-Clause
#include "observe/cpu_usage.h"

#include "decide/policy.h"
#include "common/sysfs.h"

#include <math.h>
#include <string.h>
#include <time.h>

/* Threads' times come in ticks, so they are read only once there are a few ticks to share out. */
#define LOCATE_AFTER_S 0.05

struct watched {
	struct thread thread;
	double seconds, wait_seconds;
};

struct cpu_usage {
	pid_t pid;
	double seconds, located_seconds;
	struct cpu_use use;
	size_t count;
	struct watched threads[];
};

static double process_seconds(pid_t pid)
{
	struct timespec time;
	clockid_t clock;

	if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) < 0)
		return -1;
	return time.tv_sec + time.tv_nsec / 1e9;
}

static double total_seconds(const struct cpu_usage *usage)
{
	double seconds = process_seconds(usage->pid);

	ARRAY_FOREACH(at, usage->threads, usage->count) {
		if (seconds >= 0 && at->thread.role == THREAD_KERNEL_VHOST)
			seconds += fmax(process_seconds(at->thread.tid), 0);
	}
	return seconds;
}

/* The second figure of `schedstat` is the nanoseconds that the thread has spent on a run queue. */
static double read_waits(struct cpu_usage *usage)
{
	double added = 0;
	char text[128];

	ARRAY_FOREACH(at, usage->threads, usage->count) {
		pid_t tid = at->thread.tid;

		if (sysfs_read(text, sizeof(text), "/proc/%d/task/%d/schedstat", tid, tid) < 0)
			continue;

		double seconds = strtod(text + strcspn(text, " "), NULL) / 1e9;

		added += MAX(seconds - at->wait_seconds, 0);
		at->wait_seconds = seconds;
	}
	return added;
}

struct cpu_usage *cpu_usage_new(pid_t pid, const struct threads *threads)
{
	CLEANUP(free)
	struct cpu_usage *usage =
		calloc(1, sizeof(*usage) + threads->count * sizeof(usage->threads[0]));

	if (!usage)
		return NULL;
	usage->pid = pid;
	usage->located_seconds = -LOCATE_AFTER_S;
	ARRAY_FOREACH(thread, threads->items, threads->count) {
		if (thread->role != THREAD_EMULATOR)
			usage->threads[usage->count++].thread = *thread;
	}
	read_waits(usage);
	usage->seconds = total_seconds(usage);
	return usage->seconds < 0 ? NULL : TAKE(usage);
}

bool cpu_usage_watches(const struct cpu_usage *usage, pid_t pid, const struct threads *threads)
{
	size_t at = 0;

	ARRAY_FOREACH(thread, threads->items, threads->count) {
		if (thread->role != THREAD_EMULATOR &&
		    (at == usage->count || usage->threads[at++].thread.tid != thread->tid))
			return false;
	}
	return usage->pid == pid && at == usage->count;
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

static void credit(struct cpu_use *use, const struct host *host, int cpu, double seconds)
{
	int node = topology_index_of_cpu(host->topology, cpu);

	if (node >= 0 && cpuset_has(&host->usable, cpu))
		use->shares[node] += seconds;
}

/* Each thread's time goes to where it last ran, and what is left to where the main thread did. */
static void locate(struct cpu_usage *usage, const struct host *host)
{
	struct cpu_use *use = &usage->use;
	double elapsed = usage->seconds - usage->located_seconds, counted = 0, now = 0;

	*use = (struct cpu_use){ 0 };
	ARRAY_FOREACH(at, usage->threads, usage->count) {
		int cpu = read_thread(at->thread.tid, &now);

		if (cpu < 0 || now < at->seconds)
			continue;
		credit(use, host, cpu, now - at->seconds);
		use->vcpu_share += at->thread.role == THREAD_VCPU ? now - at->seconds : 0;
		counted += now - at->seconds;
		at->seconds = now;
	}
	credit(use, host, read_thread(usage->pid, &now), MAX(elapsed - counted, 0));
	for (int node = 0; node < host->topology->node_count; node++)
		use->shares[node] /= MAX(elapsed, counted);
	use->vcpu_share /= MAX(elapsed, counted);
	usage->located_seconds = usage->seconds;
}

const struct cpu_use *cpu_usage_read(struct cpu_usage *usage, const struct host *host)
{
	double before = usage->seconds, now = total_seconds(usage);

	if (now < 0)
		return NULL;
	usage->seconds = now;
	if (now - usage->located_seconds >= LOCATE_AFTER_S)
		locate(usage, host);
	usage->use.seconds = MAX(now - before, 0);
	usage->use.wait_seconds = read_waits(usage);
	return &usage->use;
}

void cpu_use_apply(const struct cpu_use *use, const struct host *host, double seconds,
		   uint64_t number, struct guest_state *guest)
{
	double cores = use->seconds / seconds;

	if (!number)
		return;
	guest->latest_cores = cores;
	guest->latest_waiting = use->wait_seconds / seconds;
	policy_smooth(&guest->total_cores, cores, number);
	policy_smooth(&guest->waiting_cores, guest->latest_waiting, number);
	for (int node = 0; node < host->topology->node_count; node++)
		policy_smooth(&guest->cores[node], cores * use->shares[node], number);
}

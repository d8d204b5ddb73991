// SPDX-License-Identifier: BSD-2-Clause
#include "observe/outline.h"

#include "observe/process.h"
#include "common/sysfs.h"

#include <math.h>

#define CHANGE_SHARE 0.05
#define CHANGE_MIN_BYTES (32 << 20)

/* FNV-1a */
static void mix(uint64_t *hash, const void *data, size_t bytes)
{
	for (size_t i = 0; i < bytes; i++)
		*hash = (*hash ^ ((const uint8_t *)data)[i]) * 0x100000001b3;
}

static uint64_t hash_threads(pid_t pid)
{
	CLEAR(threads_clear) struct threads threads = { 0 };
	struct cpuset any = { 0 }, every, cpus;
	uint64_t hash = 1;

	memset(&every, 0xff, sizeof(every));
	threads_list(pid, &threads, &(struct error){});
	ARRAY_FOREACH(thread, threads.items, threads.count) {
		if (thread_get_cpus(thread->tid, &cpus) < 0)
			continue;
		cpuset_or(&any, &cpus);
		cpuset_and(&every, &cpus);
		if (thread->role == THREAD_EMULATOR)
			continue;
		mix(&hash, &thread->tid, sizeof(thread->tid));
		mix(&hash, &cpus, sizeof(cpus));
	}
	mix(&hash, &any, sizeof(any));
	mix(&hash, &every, sizeof(every));
	return hash;
}

static uint64_t hash_devices(pid_t pid)
{
	CLEAR(definition_clear) struct definition devices = { 0 };
	uint64_t hash = 1;

	process_read_devices(pid, &devices, &(struct error){});
	mix(&hash, &devices.vcpus, sizeof(devices.vcpus));
	ARRAY_FOREACH(port, devices.ports, devices.port_count) {
		mix(&hash, port->link, sizeof(port->link));
		mix(&hash, port->pci, sizeof(port->pci));
	}
	return hash;
}

struct outline outline_read(pid_t pid)
{
	char status[8192];

	sysfs_read(status, sizeof(status), "/proc/%d/status", pid);
	return (struct outline){ hash_threads(pid), hash_devices(pid),
				 sysfs_kib_after(status, "\nVmSize:"),
				 sysfs_kib_after(status, "\nVmRSS:") +
					 sysfs_kib_after(status, "\nHugetlbPages:") };
}

bool outline_memory_differs(const struct outline *a, const struct outline *b, double guest_bytes)
{
	double least = MAX(CHANGE_SHARE * guest_bytes, CHANGE_MIN_BYTES);

	return fabs(a->mapped_bytes - b->mapped_bytes) >= least ||
	       fabs(a->resident_bytes - b->resident_bytes) >= least;
}

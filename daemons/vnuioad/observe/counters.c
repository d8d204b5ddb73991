// SPDX-License-Identifier: BSD-2-Clause
#include "observe/counters.h"

#include "common/sysfs.h"

#include <perfmon/pfmlib_perf_event.h>

#define PAIR(pmu, event, local, remote) { pmu "::" event ":" local, pmu "::" event ":" remote }

const struct event_pair counter_events[] = {
	PAIR("spr", "MEM_LOAD_L3_MISS_RETIRED", "LOCAL_DRAM", "REMOTE_DRAM"),
	PAIR("icx", "MEM_LOAD_L3_MISS_RETIRED", "LOCAL_DRAM", "REMOTE_DRAM"),
	PAIR("clx", "MEM_LOAD_L3_MISS_RETIRED", "LOCAL_DRAM", "REMOTE_DRAM"),
	PAIR("skx", "MEM_LOAD_L3_MISS_RETIRED", "LOCAL_DRAM", "REMOTE_DRAM"),
	PAIR("bdw_ep", "MEM_LOAD_UOPS_L3_MISS_RETIRED", "LOCAL_DRAM", "REMOTE_DRAM"),
	PAIR("hsw_ep", "MEM_LOAD_UOPS_L3_MISS_RETIRED", "LOCAL_DRAM", "REMOTE_DRAM"),
	PAIR("ivb_ep", "MEM_LOAD_UOPS_LLC_MISS_RETIRED", "LOCAL_DRAM", "REMOTE_DRAM"),
	PAIR("amd64_fam19h_zen4", "DEMAND_DATA_CACHE_FILLS_FROM_SYSTEM", "DRAM_IO_NEAR",
	     "DRAM_IO_FAR"),
	PAIR("amd64_fam19h_zen3", "DEMAND_DATA_CACHE_FILLS_FROM_SYSTEM", "MEM_IO_LCL",
	     "MEM_IO_RMT"),
	PAIR("amd64_fam17h_zen2", "DATA_CACHE_REFILLS_FROM_SYSTEM", "LS_MABRESP_LCL_DRAM",
	     "LS_MABRESP_RMT_DRAM"),
	{ "perf::NODE-LOADS", "perf::NODE-LOAD-MISSES" },
	{ 0 },
};

/* Unit mask and event select: MEM_LOAD_L3_MISS_RETIRED, and DEMAND_DATA_CACHE_FILLS_FROM_SYSTEM. */
#define XEON_EVENTS { "perf_raw::r01d3", "perf_raw::r02d3" }
#define ZEN_EVENTS { "perf_raw::r0843", "perf_raw::r4043" }

static const struct {
	const char *vendor;
	long family, first_model, last_model;
	struct event_pair events;
} models[] = {
	{ "GenuineIntel", 6, 0xcf, 0xcf, XEON_EVENTS },	  /* Emerald Rapids */
	{ "GenuineIntel", 6, 0xad, 0xae, XEON_EVENTS },	  /* Granite Rapids */
	{ "AuthenticAMD", 0x19, 0xa0, 0xaf, ZEN_EVENTS }, /* Zen 4c */
	{ "AuthenticAMD", 0x1a, 0x00, 0x2f, ZEN_EVENTS }, /* Zen 5 and 5c */
	{ "AuthenticAMD", 0x1a, 0x40, 0x4f, ZEN_EVENTS },
	{ "AuthenticAMD", 0x1a, 0x60, 0x7f, ZEN_EVENTS },
};

static long number_of(const char *cpuinfo, const char *key)
{
	const char *at = strstr(cpuinfo, key);

	return at ? strtol(at + strlen(key), NULL, 10) : -1;
}

struct event_pair counter_events_by_model(const char *cpuinfo)
{
	long family = number_of(cpuinfo, "\ncpu family\t:"),
	     model = number_of(cpuinfo, "\nmodel\t\t:");

	for (size_t i = 0; i < ARRAY_SIZE(models); i++) {
		if (strstr(cpuinfo, models[i].vendor) && family == models[i].family &&
		    model >= models[i].first_model && model <= models[i].last_model)
			return models[i].events;
	}
	return (struct event_pair){ 0 };
}

/* The two of a pair are one group, so that they always count over the same stretch of time. */
struct vcpu_counters {
	int local_fd, remote_fd;
	uint64_t local, remote;
};

struct counters {
	size_t count;
	struct vcpu_counters vcpus[];
};

static int encode(const char *event, struct perf_event_attr *attributes, struct error *error)
{
	pfm_perf_encode_arg_t argument = { .attr = attributes, .size = sizeof(argument) };
	int result = pfm_initialize();

	*attributes = (struct perf_event_attr){ .size = sizeof(*attributes) };
	if (result == PFM_SUCCESS)
		result = pfm_get_os_event_encoding(event, PFM_PLM0 | PFM_PLM3,
						   PFM_OS_PERF_EVENT_EXT, &argument);
	if (result != PFM_SUCCESS)
		return error_set(error, EINVAL, "libpfm4 cannot encode %s: %s", event,
				 pfm_strerror(result));
	/* libpfm4 leaves out guest mode, which is where a vCPU does its work. */
	attributes->exclude_guest = attributes->exclude_host = 0;
	attributes->precise_ip = 0;
	attributes->read_format = PERF_FORMAT_GROUP;
	return 0;
}

int counter_kind_encode(struct event_pair pair, struct counter_kind *kind, struct error *error)
{
	snprintf(kind->name, sizeof(kind->name), "%s and %s", pair.local, pair.remote);
	return encode(pair.local, &kind->local, error) ?: encode(pair.remote, &kind->remote, error);
}

static int try_pair(struct event_pair pair, struct counter_kind *kind, struct error *error)
{
	struct threads self = { &(struct thread){ .role = THREAD_VCPU }, 1 };

	if (counter_kind_encode(pair, kind, error) < 0)
		return -EINVAL;

	CLEANUP(counters_close) struct counters *trial = counters_open(*kind, &self);

	if (!trial && (errno == EACCES || errno == EPERM))
		return error_set(
			error, EPERM,
			"not permitted; they need CAP_PERFMON, and kernel.perf_event_paranoid at 2 or less");
	return trial ? 0
		     : error_set(error, EINVAL, "this CPU or kernel cannot count %s", kind->name);
}

int counter_kind_find(struct event_pair given, struct counter_kind *kind, struct error *error)
{
	char cpuinfo[512];

	if (given.local)
		return try_pair(given, kind, error);
	sysfs_read(cpuinfo, sizeof(cpuinfo), "/proc/cpuinfo");

	struct event_pair by_model = counter_events_by_model(cpuinfo);

	if (by_model.local && try_pair(by_model, kind, error) == 0)
		return 0;
	for (const struct event_pair *pair = counter_events; pair->local; pair++) {
		if (try_pair(*pair, kind, error) == 0)
			return 0;
	}
	return -ENOENT;
}

struct counters *counters_open(struct counter_kind kind, const struct threads *threads)
{
	CLEANUP(counters_close)
	struct counters *counters =
		calloc(1, sizeof(*counters) + threads->count * sizeof(counters->vcpus[0]));

	ARRAY_FOREACH(thread, threads->items, threads->count) {
		if (!counters || thread->role != THREAD_VCPU)
			continue;

		int local = perf_event_open(&kind.local, thread->tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
		int remote = local < 0 ? -1
				       : perf_event_open(&kind.remote, thread->tid, -1, local,
							 PERF_FLAG_FD_CLOEXEC);

		counters->vcpus[counters->count++] = (struct vcpu_counters){ local, remote, 0, 0 };
		if (remote < 0)
			return NULL;
	}
	return TAKE(counters);
}

void counters_close(struct counters *counters)
{
	for (size_t i = 0; counters && i < counters->count; i++) {
		close_cleanup(&counters->vcpus[i].remote_fd);
		close_cleanup(&counters->vcpus[i].local_fd);
	}
	free(counters);
}

struct accesses counters_read(struct counters *counters)
{
	struct accesses sum = { 0 };

	ARRAY_FOREACH(vcpu, counters->vcpus, counters->count) {
		struct {
			uint64_t count, local, remote;
		} now;

		if (read(vcpu->local_fd, &now, sizeof(now)) != sizeof(now))
			continue;
		sum.local += now.local - vcpu->local;
		sum.remote += now.remote - vcpu->remote;
		vcpu->local = now.local;
		vcpu->remote = now.remote;
	}
	return sum;
}

// SPDX-License-Identifier: BSD-2-Clause
#include "observe/counters.h"

#include <perfmon/pfmlib_perf_event.h>
#include <string.h>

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

struct counter_kind {
	struct perf_event_attr local, remote;
	char name[256];
};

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

struct counter_kind *counter_kind_encode(struct event_pair pair, struct error *error)
{
	CLEANUP(free) struct counter_kind *kind = malloc(sizeof(*kind));

	if (!kind) {
		error_format(error, "out of memory");
		return NULL;
	}
	if (encode(pair.local, &kind->local, error) < 0 ||
	    encode(pair.remote, &kind->remote, error) < 0)
		return NULL;
	snprintf(kind->name, sizeof(kind->name), "%s and %s", pair.local, pair.remote);
	return TAKE(kind);
}

const char *counter_kind_name(const struct counter_kind *kind)
{
	return kind->name;
}

const struct perf_event_attr *counter_kind_attributes(const struct counter_kind *kind, bool remote)
{
	return remote ? &kind->remote : &kind->local;
}

static int open_pair(struct counter_kind kind, pid_t tid, struct vcpu_counters *vcpu)
{
	CLEANUP(close) int local = perf_event_open(&kind.local, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
	int remote = local < 0
			     ? -1
			     : perf_event_open(&kind.remote, tid, -1, local, PERF_FLAG_FD_CLOEXEC);

	if (remote < 0)
		return error_negative(errno);
	*vcpu = (struct vcpu_counters){ .local_fd = TAKE_FD(local), .remote_fd = remote };
	return 0;
}

static void close_pair(const struct vcpu_counters *vcpu)
{
	close(vcpu->remote_fd);
	close(vcpu->local_fd);
}

static struct counter_kind *try_pair(struct event_pair pair, struct error *error)
{
	CLEANUP(free) struct counter_kind *kind = counter_kind_encode(pair, error);
	struct vcpu_counters trial = { .local_fd = -1, .remote_fd = -1 };

	if (!kind)
		return NULL;

	int result = open_pair(*kind, 0, &trial);

	if (result == 0) {
		close_pair(&trial);
		return TAKE(kind);
	}
	if (result == -EACCES || result == -EPERM)
		error_format(
			error,
			"not permitted; they need CAP_PERFMON, and kernel.perf_event_paranoid at 2 or less");
	else
		error_format(error, "this CPU or kernel cannot count %s", kind->name);
	return NULL;
}

struct counter_kind *counter_kind_find(struct event_pair given, struct error *error)
{
	struct counter_kind *kind = NULL;

	if (given.local)
		return try_pair(given, error);
	for (const struct event_pair *pair = counter_events; pair->local && !kind; pair++)
		kind = try_pair(*pair, error);
	return kind;
}

struct counters *counters_open(const struct counter_kind *kind, const struct threads *threads)
{
	CLEANUP(counters_close)
	struct counters *counters =
		calloc(1, sizeof(*counters) + threads->count * sizeof(counters->vcpus[0]));

	for (size_t i = 0; counters && i < threads->count; i++) {
		if (threads->items[i].role != THREAD_VCPU)
			continue;
		if (open_pair(*kind, threads->items[i].tid, &counters->vcpus[counters->count]) < 0)
			return NULL;
		counters->count++;
	}
	return TAKE(counters);
}

void counters_close(struct counters *counters)
{
	for (size_t i = 0; counters && i < counters->count; i++)
		close_pair(&counters->vcpus[i]);
	free(counters);
}

struct accesses counters_read(struct counters *counters)
{
	struct accesses sum = { 0 };

	for (size_t i = 0; i < counters->count; i++) {
		struct vcpu_counters *vcpu = &counters->vcpus[i];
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

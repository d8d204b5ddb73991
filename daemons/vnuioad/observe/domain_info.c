// SPDX-License-Identifier: BSD-2-Clause
#include "observe/domain_info.h"

#include "observe/uplink.h"
#include "common/config/units.h"
#include "common/sysfs.h"

#include <time.h>

/* virtbench renews a short lease; one that reaches further than this is not believed. */
#define LEASE_MAX_S 600
/* A QEMU that keeps libvirt waiting this long is taken to hang. */
#define HUNG_MS 5000

void domain_info_free(struct domain_info *info)
{
	if (!info)
		return;
	definition_clear(&info->definition);
	undo_record_clear(&info->record);
	threads_clear(&info->threads);
	free(info);
}

const struct cpuset *domain_info_pin_of(const struct pinning *pinning, const struct thread *thread)
{
	if (thread->role == THREAD_VCPU)
		return pinning_find(pinning, PIN_VCPU, thread->id);
	if (thread->role == THREAD_IO)
		return pinning_find(pinning, PIN_IOTHREAD, thread->id);
	return pinning_find(pinning, PIN_EMULATOR, 0);
}

static void claim(const struct host *host, struct domain_info *info, const struct cpuset *cpus)
{
	const struct topology *topology = host->topology;
	bool narrow = true;

	if (cpuset_covers(cpus, &host->shared))
		return;
	info->pins = OWNER_OTHER;
	if (info->definition.defined)
		return;
	for (int node = 0; node < topology->node_count; node++) {
		struct cpuset whole = topology->nodes[node].cpus;

		cpuset_and(&whole, &host->shared);
		narrow &= cpuset_is_empty(&whole) || !cpuset_covers(cpus, &whole);
	}

	struct cpuset claimed = topology_cores(topology, cpus);

	cpuset_or(&info->claimed, &claimed);
	if (narrow)
		cpuset_or(&info->claimed_narrow, &claimed);
}

static void find_pins_owner(const struct host *host, struct domain_info *info)
{
	const struct pinning *pinning = &info->definition.pinning;
	const struct undo_record *record = &info->record;

	if (undo_record_owns_pins(record, pinning, &host->shared)) {
		int home = topology_index_of_id(host->topology, record->home);
		nodemask nodes = host_nodes(host, &record->nodes);

		info->pins = OWNER_US;
		if (home >= 0 && nodes & NODE_BIT(home))
			info->placement = (struct placement){ nodes, home };
		info->drifted = record->journal.previous.count ||
				(!info->placement.nodes && !cpuset_is_empty(&record->nodes));
		return;
	}
	/* What is left of our own pins claims nothing. */
	ARRAY_FOREACH(pin, pinning->pins, pinning->count) {
		if (!undo_record_owns_pins(record, &(struct pinning){ pin, 1 }, &host->shared))
			claim(host, info, &pin->cpus);
		else if (!cpuset_covers(&pin->cpus, &host->shared))
			info->pins = OWNER_OTHER;
	}
}

static void find_binding_owner(const struct host *host, struct domain_info *info)
{
	const struct definition *definition = &info->definition;
	nodemask nodes = host_nodes(host, &definition->memory_nodes);
	bool everywhere = !(host_nodes_with_memory(host) & ~nodes);

	if (cpuset_is_empty(&definition->memory_nodes) ||
	    (everywhere && definition->memory_rebindable))
		return;
	info->bound = definition->memory_hard && !everywhere ? nodes : 0;
	info->binding = definition->memory_rebindable && cpuset_equal(&definition->memory_nodes,
								      &info->record.memory)
				? OWNER_US
				: OWNER_OTHER;
}

static struct cpuset allowed_nodes(const struct host *host, pid_t pid)
{
	CLEANUP(fclose) FILE *status = sysfs_open("%s/proc/%d/status", host->root, pid);
	struct cpuset ids = { 0 };
	char line[1024], list[1024];

	while (status && fgets(line, sizeof(line), status)) {
		if (sscanf(line, "Mems_allowed_list: %1023s", list) == 1)
			cpuset_parse(list, &ids, &(struct error){});
	}
	return ids;
}

/* If libvirtd dies while pages move, our binding is in force but never reaches the XML. */
static void find_unlisted_binding(const struct host *host, struct domain_info *info)
{
	nodemask nodes = host_nodes(host, &info->record.memory);

	if (info->binding != OWNER_NOBODY || !nodes || !(host_nodes_with_memory(host) & ~nodes))
		return;

	struct cpuset allowed = allowed_nodes(host, info->pid);

	if (cpuset_equal(&allowed, &info->record.memory)) {
		info->binding = OWNER_US;
		info->bound = nodes;
	}
}

/* Finds pins that were set behind libvirt's back, as with taskset. */
static void find_unlisted_pins(const struct host *host, struct domain_info *info)
{
	ARRAY_FOREACH(thread, info->threads.items, info->threads.count) {
		const struct cpuset *pin = domain_info_pin_of(&info->definition.pinning, thread);
		struct cpuset actual, expected;

		/* QEMU's helpers inherit the CPUs of whichever thread starts them. */
		if ((thread->role == THREAD_EMULATOR && thread->tid != info->pid) || !pin ||
		    thread_get_cpus(thread->tid, &actual) < 0)
			continue;
		expected = *pin;
		cpuset_and(&expected, &host->shared);
		if (cpuset_covers(pin, &actual) && cpuset_covers(&actual, &expected))
			continue;
		info->drifted |= info->placement.nodes != 0;
		claim(host, info, &actual);
	}
}

static enum skip_reason find_skip(const struct domain_info *info)
{
	const struct definition *definition = &info->definition;
	long long now = time(NULL);

	if (definition->measured_until > now && definition->measured_until <= now + LEASE_MAX_S)
		return SKIP_MEASURED;
	if (info->pins == OWNER_OTHER || info->binding == OWNER_OTHER || definition->automatic)
		return definition->defined ? SKIP_DEFINED : SKIP_PINNED;
	if (definition->ignored)
		return SKIP_OPTED_OUT;
	return definition->vhost_user ? SKIP_VHOST_USER : SKIP_NONE;
}

struct domain_info *domain_info_from_xml(const struct host *host, const xmlNode *domain,
					 struct error *error)
{
	CLEANUP(domain_info_free) struct domain_info *info = error_calloc(sizeof(*info), error);

	if (!domain || !info ||
	    definition_read(domain, &host->topology->online, &info->definition, error) < 0)
		return NULL;

	bool readable = undo_record_read(xml_metadata(domain, UNDO_RECORD_URI), &info->record,
					 &info->problem) == 0;

	if (!readable)
		undo_record_clear(&info->record);
	find_pins_owner(host, info);
	find_binding_owner(host, info);
	info->skip = readable ? find_skip(info) : SKIP_UNREADABLE;
	return TAKE(info);
}

static int read_pages(const struct host *host, struct domain_info *info, struct error *error)
{
	CLEANUP(fclose) FILE *numa_maps = sysfs_open("/proc/%d/numa_maps", info->pid);

	if (!numa_maps)
		return error_errno(error, errno, "cannot read /proc/%d/numa_maps", info->pid);
	pages_read_resident(numa_maps, host->topology, info->definition.huge_pages,
			    info->resident_bytes);
	/* With balancing off, the counts are whatever they were when it was last on. */
	if (!sysfs_number(0, "/proc/sys/kernel/numa_balancing"))
		return 0;
	ARRAY_FOREACH(thread, info->threads.items, info->threads.count) {
		CLEANUP(fclose) FILE *sched = NULL;

		if (thread->role == THREAD_VCPU)
			sched = sysfs_open("/proc/%d/task/%d/sched", info->pid, thread->tid);
		if (sched)
			pages_read_faults(sched, host->topology, info->faults);
	}
	pages_forget_stale_faults(info->resident_bytes, info->faults);
	return 0;
}

/* A backup can last for hours, in which a binding must still be widened. libvirt allows that. */
static bool job_is_backup(virDomainPtr domain)
{
	virTypedParameterPtr stats = NULL;
	int type, count = 0, operation = VIR_DOMAIN_JOB_OPERATION_UNKNOWN;

	if (virDomainGetJobStats(domain, &type, &stats, &count, 0) == 0)
		virTypedParamsGetInt(stats, count, VIR_DOMAIN_JOB_OPERATION, &operation);
	virTypedParamsFree(stats, count);
	return operation == VIR_DOMAIN_JOB_OPERATION_BACKUP;
}

/*
 * Asking about jobs, like any change, waits up to 30 s for the domain's lock. A few hung QEMUs
 * would so take up all workers. Asking who has the lock does not wait.
 */
static int find_job(virDomainPtr domain, enum skip_reason *skip, struct error *error)
{
	virDomainControlInfo control;
	virDomainJobInfo job;

	/* libvirt says "occupied" only if there is no job. */
	if (virDomainGetControlInfo(domain, &control, 0) == 0 &&
	    control.state == VIR_DOMAIN_CONTROL_OCCUPIED)
		return control.stateTime < HUNG_MS
			       ? 0
			       : error_set(error, EIO, "its QEMU does not answer libvirt");

	bool answered = virDomainGetJobInfo(domain, &job) == 0;

	/* That is how an incoming migration answers. */
	if (!answered && virGetLastErrorCode() != VIR_ERR_OPERATION_UNSUPPORTED)
		return domain_failure(error, "cannot ask for the domain's job");
	if (!answered || (job.type != VIR_DOMAIN_JOB_NONE && !job_is_backup(domain)))
		*skip = SKIP_MIGRATING;
	return 0;
}

/* Passing states, in which neither its threads nor its pins are what they will be. */
static int find_transition(virDomainPtr domain, enum skip_reason *skip, struct error *error)
{
	int state, reason;

	if (virDomainGetState(domain, &state, &reason, 0) < 0)
		return domain_failure(error, "cannot read the domain's state");
	if (state == VIR_DOMAIN_SHUTOFF)
		return error_set(error, ENOENT, "the domain has stopped");
	if (state != VIR_DOMAIN_PAUSED)
		reason = VIR_DOMAIN_PAUSED_UNKNOWN;

	/* Not PAUSED_MIGRATION: a guest that is restored paused keeps that reason, with no job. */
	bool paused_to_migrate = reason == VIR_DOMAIN_PAUSED_POSTCOPY ||
				 reason == VIR_DOMAIN_PAUSED_POSTCOPY_FAILED ||
				 reason == VIR_DOMAIN_PAUSED_SAVE;

	if (reason == VIR_DOMAIN_PAUSED_STARTING_UP)
		*skip = SKIP_STARTING;
	else if (paused_to_migrate)
		*skip = SKIP_MIGRATING;
	return *skip ? 0 : find_job(domain, skip, error);
}

/* An emulator may run all vCPUs in one thread. libvirt then refuses every pin of a vCPU. */
static void check_vcpu_threads(struct domain_info *info)
{
	for (size_t i = 0; i < info->threads.count; i++) {
		if (info->threads.items[i].role == THREAD_VCPU)
			return;
	}
	if (info->definition.vcpus == 1 || info->skip)
		return;
	info->skip = SKIP_UNREADABLE;
	info->unpinnable = true;
	error_format(&info->problem,
		     "its vCPUs have no threads of their own, and cannot be pinned");
}

static int read_process(const struct host *host, struct domain_info *info, struct error *error)
{
	pid_t pid = domain_pid(info->definition.name, error);

	if (pid < 0)
		return pid;
	info->pid = pid;
	return threads_list(pid, &info->threads, error)
		?: threads_list_kernel(pid, &info->threads, error)
		?: read_pages(host, info, error);
}

static int read_running(const struct host *host, virDomainPtr domain, struct domain_info **result,
			struct error *error)
{
	enum skip_reason transition = SKIP_NONE;
	int code = find_transition(domain, &transition, error);
	CLEANUP(xmlFreeDoc)
	xmlDoc *document = code < 0 ? NULL : domain_definition(domain, 0, error);
	CLEANUP(domain_info_free)
	struct domain_info *info =
		domain_info_from_xml(host, xmlDocGetRootElement(document), error);

	if (!info)
		return code ?: -EIO;
	uplink_resolve(virDomainGetConnect(domain), host->root, &info->definition);
	if (read_process(host, info, error) < 0 && !transition)
		return -EIO;
	find_unlisted_binding(host, info);
	if (info->skip != SKIP_UNREADABLE && !transition) {
		if (!info->record.journal.previous.count)
			find_unlisted_pins(host, info);
		info->skip = find_skip(info);
		check_vcpu_threads(info);
	}
	if (info->pins == OWNER_OTHER)
		info->placement = (struct placement){ 0 };
	info->skip = transition ?: info->skip;
	*result = TAKE(info);
	return 0;
}

static uint64_t thread_time_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * NS_PER_S + time.tv_nsec;
}

int domain_info_read(const struct host *host, virDomainPtr domain, struct domain_info **info,
		     struct error *error)
{
	uint64_t start_ns = thread_time_ns();
	int result = read_running(host, domain, info, error);

	if (result == 0) {
		(*info)->cost_ns = thread_time_ns() - start_ns;
		return 0;
	}

	int active = virDomainIsActive(domain);

	if (active == 0 || (active < 0 && virGetLastErrorCode() == VIR_ERR_NO_DOMAIN))
		return error_set(error, ENOENT, "the domain has stopped");
	return -EIO;
}

// SPDX-License-Identifier: BSD-2-Clause
#include "observe/domain_info.h"

#include "observe/pages.h"
#include "observe/uplink_resolve.h"
#include "common/config/units.h"
#include "common/sysfs.h"

#include <string.h>
#include <time.h>

/* virtbench renews a short lease; one that reaches further than this is not believed. */
#define LEASE_MAX_S 600
/* A QEMU that keeps libvirt waiting this long is taken to hang. */
#define HUNG_MS 5000

nodemask site_nodes(const struct site *site, const struct cpuset *ids)
{
	nodemask nodes = 0;

	for (int node = 0; node < site->topology->node_count; node++)
		nodes |= cpuset_has(ids, site->topology->nodes[node].id) ? NODE_BIT(node) : 0;
	return nodes;
}

struct cpuset site_ids(const struct site *site, nodemask nodes)
{
	struct cpuset ids = { 0 };

	NODES_FOREACH(node, nodes)
		cpuset_add(&ids, site->topology->nodes[node].id);
	return ids;
}

nodemask site_nodes_with_memory(const struct site *site)
{
	nodemask nodes = 0;

	for (int node = 0; node < site->topology->node_count; node++)
		nodes |= site->topology->nodes[node].memory_bytes ? NODE_BIT(node) : 0;
	return nodes;
}

void domain_info_free(struct domain_info *facts)
{
	if (!facts)
		return;
	definition_clear(&facts->definition);
	undo_record_clear(&facts->record);
	threads_clear(&facts->threads);
	free(facts);
}

const struct cpuset *domain_info_pin_of(const struct pinning *pinning, const struct thread *thread)
{
	if (thread->role == THREAD_VCPU)
		return pinning_find(pinning, PIN_VCPU, thread->id);
	if (thread->role == THREAD_IO)
		return pinning_find(pinning, PIN_IOTHREAD, thread->id);
	return pinning_find(pinning, PIN_EMULATOR, 0);
}

static void claim(const struct site *site, struct domain_info *facts, const struct cpuset *cpus)
{
	const struct topology *topology = site->topology;
	struct cpuset cores = { 0 }, claimed = { 0 };
	bool narrow = true;

	if (cpuset_covers(cpus, &site->shared))
		return;
	facts->pins = OWNER_OTHER;
	if (facts->definition.defined)
		return;
	CPUSET_FOREACH(cpu, &topology->online) {
		if (cpuset_has(cpus, cpu))
			cpuset_add(&cores, topology->core_of[cpu]);
	}
	CPUSET_FOREACH(cpu, &topology->online) {
		if (cpuset_has(&cores, topology->core_of[cpu]))
			cpuset_add(&claimed, cpu);
	}
	for (int node = 0; node < topology->node_count; node++) {
		struct cpuset whole = topology->nodes[node].cpus;

		cpuset_and(&whole, &site->shared);
		narrow &= cpuset_is_empty(&whole) || !cpuset_covers(cpus, &whole);
	}
	cpuset_or(&facts->claimed, &claimed);
	if (narrow)
		cpuset_or(&facts->claimed_narrow, &claimed);
}

static void judge_pins(const struct site *site, struct domain_info *facts)
{
	const struct pinning *pinning = &facts->definition.pinning;
	const struct undo_record *record = &facts->record;

	if (undo_record_owns_pins(record, pinning, &site->shared)) {
		int home = topology_index_of_id(site->topology, record->home);
		nodemask nodes = site_nodes(site, &record->nodes);

		facts->pins = OWNER_US;
		if (home >= 0 && nodes & NODE_BIT(home))
			facts->seat = (struct seat){ nodes, home };
		facts->drifted = record->journal.previous.count ||
				 (!facts->seat.nodes && !cpuset_is_empty(&record->nodes));
		return;
	}
	/* What is left of our own pins claims nothing. */
	for (size_t i = 0; i < pinning->count; i++) {
		if (!undo_record_owns_pins(record, &(struct pinning){ &pinning->pins[i], 1 },
					   &site->shared))
			claim(site, facts, &pinning->pins[i].cpus);
		else if (!cpuset_covers(&pinning->pins[i].cpus, &site->shared))
			facts->pins = OWNER_OTHER;
	}
}

static void judge_binding(const struct site *site, struct domain_info *facts)
{
	const struct definition *definition = &facts->definition;
	nodemask nodes = site_nodes(site, &definition->memory_nodes);
	bool everywhere = !(site_nodes_with_memory(site) & ~nodes);

	if (cpuset_is_empty(&definition->memory_nodes) ||
	    (everywhere && definition->memory_rebindable))
		return;
	facts->bound = definition->memory_hard && !everywhere ? nodes : 0;
	facts->binding = definition->memory_rebindable && cpuset_equal(&definition->memory_nodes,
								       &facts->record.memory)
				 ? OWNER_US
				 : OWNER_OTHER;
}

static struct cpuset allowed_nodes(const struct site *site, pid_t pid)
{
	static const char key[] = "Mems_allowed_list:\t";
	CLEANUP(fclose) FILE *status = sysfs_open("%s/proc/%d/status", site->root, pid);
	struct cpuset ids = { 0 };
	struct error ignored;
	char line[1024];

	while (status && fgets(line, sizeof(line), status)) {
		line[strcspn(line, "\n")] = '\0';
		if (strncmp(line, key, strlen(key)) == 0)
			cpuset_parse(line + strlen(key), &ids, &ignored);
	}
	return ids;
}

/* If libvirtd dies while pages move, our binding is in force but never reaches the XML. */
static void find_unlisted_binding(const struct site *site, struct domain_info *facts)
{
	nodemask nodes = site_nodes(site, &facts->record.memory);

	if (facts->binding != OWNER_NOBODY || !nodes || !(site_nodes_with_memory(site) & ~nodes))
		return;

	struct cpuset allowed = allowed_nodes(site, facts->pid);

	if (cpuset_equal(&allowed, &facts->record.memory)) {
		facts->binding = OWNER_US;
		facts->bound = nodes;
	}
}

/* Finds pins that were set behind libvirt's back, as with taskset. */
static void judge_threads(const struct site *site, struct domain_info *facts)
{
	for (size_t i = 0; !facts->record.journal.previous.count && i < facts->threads.count; i++) {
		const struct thread *thread = &facts->threads.items[i];
		const struct cpuset *pin = domain_info_pin_of(&facts->definition.pinning, thread);
		struct cpuset actual, expected;

		/* QEMU's helpers inherit the CPUs of whichever thread starts them. */
		if ((thread->role == THREAD_EMULATOR && thread->tid != facts->pid) || !pin ||
		    thread_get_cpus(thread->tid, &actual) < 0)
			continue;
		expected = *pin;
		cpuset_and(&expected, &site->shared);
		if (cpuset_covers(pin, &actual) && cpuset_covers(&actual, &expected))
			continue;
		facts->drifted |= facts->seat.nodes != 0;
		claim(site, facts, &actual);
	}
}

static enum hold find_hold(const struct domain_info *facts)
{
	const struct definition *definition = &facts->definition;
	long long now = time(NULL);

	if (definition->measured_until > now && definition->measured_until <= now + LEASE_MAX_S)
		return HOLD_MEASURED;
	if (facts->pins == OWNER_OTHER || facts->binding == OWNER_OTHER || definition->automatic)
		return definition->defined ? HOLD_DEFINED : HOLD_PINNED;
	if (definition->ignored)
		return HOLD_OPTED_OUT;
	return definition->vhost_user ? HOLD_VHOST_USER : HOLD_NONE;
}

struct domain_info *domain_info_from_xml(const struct site *site, const xmlNode *domain,
					 struct error *error)
{
	CLEANUP(domain_info_free) struct domain_info *facts = calloc(1, sizeof(*facts));

	if (!facts) {
		error_format(error, "out of memory");
		return NULL;
	}
	if (definition_read(domain, &site->topology->online, &facts->definition, error) < 0)
		return NULL;

	bool readable = undo_record_read(domain, &facts->record, &facts->problem) == 0;

	if (!readable)
		undo_record_clear(&facts->record);
	judge_pins(site, facts);
	judge_binding(site, facts);
	facts->hold = readable ? find_hold(facts) : HOLD_UNREADABLE;
	return TAKE(facts);
}

static int read_pages(const struct site *site, struct domain_info *facts, struct error *error)
{
	CLEANUP(fclose) FILE *numa_maps = sysfs_open("/proc/%d/numa_maps", facts->pid);

	if (!numa_maps)
		return error_errno(error, errno, "cannot read /proc/%d/numa_maps", facts->pid);
	pages_read_resident(numa_maps, site->topology, facts->definition.huge_pages,
			    facts->resident_bytes);
	/* With balancing off, the counts are whatever they were when it was last on. */
	if (!sysfs_number(0, "/proc/sys/kernel/numa_balancing"))
		return 0;
	for (size_t i = 0; i < facts->threads.count; i++) {
		const struct thread *thread = &facts->threads.items[i];
		CLEANUP(fclose)
		FILE *sched = thread->role == THREAD_VCPU ? sysfs_open("/proc/%d/task/%d/sched",
								       facts->pid, thread->tid)
							  : NULL;

		if (sched)
			pages_read_faults(sched, site->topology, facts->faults);
	}
	pages_forget_stale_faults(facts->resident_bytes, facts->faults);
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
static int find_job(virDomainPtr domain, enum hold *hold, struct error *error)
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
		*hold = HOLD_MIGRATING;
	return 0;
}

/* Holds that pass, and during which neither its threads nor its pins are what they will be. */
static int find_transition(virDomainPtr domain, enum hold *hold, struct error *error)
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
		*hold = HOLD_STARTING;
	else if (paused_to_migrate)
		*hold = HOLD_MIGRATING;
	return *hold ? 0 : find_job(domain, hold, error);
}

/* An emulator may run all vCPUs in one thread. libvirt then refuses every pin of a vCPU. */
static void check_vcpu_threads(struct domain_info *facts)
{
	for (size_t i = 0; i < facts->threads.count; i++) {
		if (facts->threads.items[i].role == THREAD_VCPU)
			return;
	}
	if (facts->definition.vcpus == 1 || facts->hold)
		return;
	facts->hold = HOLD_UNREADABLE;
	facts->unpinnable = true;
	error_format(&facts->problem,
		     "its vCPUs have no threads of their own, and cannot be pinned");
}

static int read_process(const struct site *site, struct domain_info *facts, struct error *error)
{
	pid_t pid = domain_pid(facts->definition.name, error);

	if (pid < 0)
		return pid;
	facts->pid = pid;
	return threads_list(pid, &facts->threads, error)
		?: threads_list_kernel(pid, &facts->threads, error)
		?: read_pages(site, facts, error);
}

static int read_running(const struct site *site, virDomainPtr domain, struct domain_info **result,
			struct error *error)
{
	enum hold transition = HOLD_NONE;
	int code = find_transition(domain, &transition, error);
	CLEANUP(xmlFreeDoc)
	xmlDoc *document = code < 0 ? NULL : domain_definition(domain, 0, error);
	CLEANUP(domain_info_free)
	struct domain_info *facts =
		document ? domain_info_from_xml(site, xmlDocGetRootElement(document), error) : NULL;

	if (!facts)
		return code ?: -EIO;
	uplink_resolve_trace(virDomainGetConnect(domain), site->root, &facts->definition);
	if (read_process(site, facts, error) < 0 && !transition)
		return -EIO;
	find_unlisted_binding(site, facts);
	if (facts->hold != HOLD_UNREADABLE && !transition) {
		judge_threads(site, facts);
		facts->hold = find_hold(facts);
		check_vcpu_threads(facts);
	}
	if (facts->pins == OWNER_OTHER)
		facts->seat = (struct seat){ 0 };
	facts->hold = transition ?: facts->hold;
	*result = TAKE(facts);
	return 0;
}

static uint64_t thread_time_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * NS_PER_S + time.tv_nsec;
}

int domain_info_read(const struct site *site, virDomainPtr domain, struct domain_info **facts,
		     struct error *error)
{
	uint64_t start_ns = thread_time_ns();
	int result = read_running(site, domain, facts, error);

	if (result == 0) {
		(*facts)->cost_ns = thread_time_ns() - start_ns;
		return 0;
	}

	int active = virDomainIsActive(domain);

	if (active == 0 || (active < 0 && virGetLastErrorCode() == VIR_ERR_NO_DOMAIN))
		return error_set(error, ENOENT, "the domain has stopped");
	return -EIO;
}

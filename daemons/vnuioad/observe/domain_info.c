// SPDX-License-Identifier: BSD-2-Clause
#include "observe/domain_info.h"

#include "observe/uplink.h"
#include "common/config/units.h"
#include "common/sysfs.h"

#include <time.h>

/* A QEMU that keeps libvirt waiting this long is taken to hang. */
#define HUNG_MS 5000

void domain_info_free(struct domain_info *info)
{
	if (!info)
		return;
	definition_clear(&info->definition);
	undo_record_clear(&info->record);
	threads_clear(&info->threads);
	affinity_journal_clear(&info->journal);
	thread_masks_clear(&info->masks);
	free(info);
}

struct domain_info *domain_info_from_xml(const struct host *host, const xmlNode *domain,
					 struct error *error)
{
	CLEANUP(domain_info_free) struct domain_info *info = error_calloc(sizeof(*info), error);

	if (!domain || !info ||
	    definition_read(domain, &host->topology->online, &info->definition, error) < 0)
		return NULL;
	if (undo_record_read(xml_metadata(domain, UNDO_RECORD_URI), &info->record, &info->problem) <
	    0)
		undo_record_clear(&info->record);
	ownership_from_definition(host, info);
	return TAKE(info);
}

static int read_pages(const struct host *host, struct domain_info *info, struct error *error)
{
	CLEANUP(fclose) FILE *numa_maps = sysfs_open("/proc/%d/numa_maps", info->pid);

	if (!numa_maps)
		return error_errno(error, errno, "cannot read /proc/%d/numa_maps", info->pid);

	struct page_policy policy =
		pages_read_resident(numa_maps, host->topology, host_nodes_with_memory(host),
				    info->definition.huge_pages, info->resident_bytes);

	if (policy.present)
		info->binding = info->binding ?: OWNER_OTHER;
	info->bound = info->bound ?: policy.bound;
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

/* The outline comes first, so that whatever changes during the reading shows in the next one. */
static int read_threads(pid_t pid, struct domain_info *info, struct error *error)
{
	info->pid = pid;
	info->process = process_key(pid);
	info->outline = outline_read(pid);
	return threads_list(pid, &info->threads, error)
		       ?: threads_list_kernel(pid, &info->threads, error);
}

static int read_kernel_view(const struct host *host, struct domain_info *info, struct error *error)
{
	struct error damage;

	info->named_vcpus = threads_find_vcpus(&info->threads);
	if (affinity_journal_read(info->process.text, &info->journal, &damage) < 0)
		info->problem = damage;
	if (read_pages(host, info, error) < 0)
		return -EIO;
	return ownership_from_kernel(host, info) < 0 ? error_no_memory(error) : 0;
}

static int read_domain(const struct host *host, virDomainPtr domain, struct domain_info **result,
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

	pid_t pid = domain_pid(info->definition.name, error);

	code = pid < 0 ? pid : read_threads(pid, info, error) ?: read_kernel_view(host, info, error);
	if (code < 0 && !transition)
		return -EIO;
	info->skip = transition ?: info->skip;
	*result = TAKE(info);
	return 0;
}

static int read_process(const struct host *host, const char *key, struct domain_info **result,
			struct error *error)
{
	CLEANUP(domain_info_free) struct domain_info *info = error_calloc(sizeof(*info), error);
	pid_t pid = process_find(key);

	if (!info || !pid)
		return info ? -ENOENT : -ENOMEM;

	int code = read_threads(pid, info, error)
		?: process_define(pid, &info->threads, &host->topology->online, &info->definition, error)
		?: read_kernel_view(host, info, error);

	if (code < 0)
		return code;
	uplink_resolve(NULL, host->root, &info->definition);
	*result = TAKE(info);
	return 0;
}

static bool has_stopped(struct subject subject, int failure)
{
	if (!subject.domain)
		return failure == -ENOENT || !process_find(subject.process);

	int active = virDomainIsActive(subject.domain);

	return active == 0 || (active < 0 && virGetLastErrorCode() == VIR_ERR_NO_DOMAIN);
}

static uint64_t thread_time_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * NS_PER_S + time.tv_nsec;
}

int domain_info_read(const struct host *host, struct subject subject, struct domain_info **info,
		     struct error *error)
{
	uint64_t start_ns = thread_time_ns();
	int result = subject.domain ? read_domain(host, subject.domain, info, error)
				    : read_process(host, subject.process, info, error);

	if (result < 0)
		return has_stopped(subject, result)
			       ? error_set(error, ENOENT, "the guest has stopped")
			       : -EIO;
	(*info)->cost_ns = thread_time_ns() - start_ns;
	return 0;
}

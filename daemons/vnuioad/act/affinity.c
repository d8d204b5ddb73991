// SPDX-License-Identifier: BSD-2-Clause
#include "act/act.h"

#include <string.h>

/* A thread that starts during one pass may have inherited a mask that the pass has replaced. */
#define PASSES_MAX 4

/* Unless all vCPU threads can be told from the others, all threads get the same CPUs. */
static int choose(const struct host *host, const struct domain_info *info,
		  struct placement placement, struct pinning *pins, struct error *error)
{
	struct cpuset all = { 0 };
	int result = pins_choose(host, placement, &info->definition, pins, error);

	if (result < 0 || info->named_vcpus)
		return result;
	NODES_FOREACH(node, placement.nodes)
		cpuset_or(&all, &host->topology->nodes[node].cpus);
	cpuset_and(&all, &host->usable);
	cpuset_and(&all, &info->definition.range);
	ARRAY_FOREACH(pin, pins->pins, pins->count)
		pin->cpus = all;
	return 0;
}

int affinity_is_current(const struct host *host, const struct domain_info *info)
{
	CLEAR(pinning_clear) struct pinning pins = { 0 };
	int result = choose(host, info, info->placement, &pins, &(struct error){});

	if (result < 0)
		return result;
	ARRAY_FOREACH(mask, info->masks.items, info->masks.count) {
		const struct cpuset *pin = domain_info_pin_of(&pins, &mask->thread);

		/* QEMU's helpers inherit the CPUs of whichever thread starts them. */
		bool helper = mask->thread.role == THREAD_EMULATOR && mask->thread.tid != info->pid;

		if (!cpuset_equal(&mask->actual, pin) && !(helper && mask->ours))
			return 0;
	}
	return 1;
}

/*
 * The kernel remembers a mask that was asked for. So a thread that had every CPU it could have asks
 * for all, and then also gets those that come online, or that its cgroup gains, later.
 */
static struct cpuset original_request(const struct host *host, const struct thread_mask *mask)
{
	struct cpuset allowed = thread_cgroup_cpus(host, mask->thread.tid),
		      request = mask->original;

	if (cpuset_covers(&request, &host->topology->online) || cpuset_equal(&request, &allowed))
		memset(&request, 0xff, sizeof(request));
	return request;
}

/* With no pins it restores. A mask that someone has set since the guest was read stays. */
static bool find_request(const struct host *host, const struct domain_info *info,
			 const struct thread_mask *mask, const struct pinning *pins,
			 struct cpuset *request)
{
	if (!pins) {
		*request = original_request(host, mask);
		return mask->narrowed ||
		       (mask->ours && !cpuset_equal(&mask->actual, &mask->original));
	}
	*request = *domain_info_pin_of(pins, &mask->thread);
	return !cpuset_equal(&mask->actual, request) &&
	       cpuset_covers(&mask->original, &info->definition.range);
}

/* Returns how many threads it has changed. */
static int pass(const struct host *host, const struct domain_info *info, const struct pinning *pins,
		struct error *error)
{
	CLEAR(threads_clear) struct threads threads = { 0 };
	CLEAR(thread_masks_clear) struct thread_masks masks = { 0 };
	int changed = 0;

	if (threads_list(info->pid, &threads, error) < 0 ||
	    threads_list_kernel(info->pid, &threads, error) < 0)
		return -EIO;
	if (thread_masks_read(host, info, &threads, &masks) < 0)
		return error_no_memory(error);
	ARRAY_FOREACH(mask, masks.items, masks.count) {
		struct cpuset request;

		if (!find_request(host, info, mask, pins, &request))
			continue;

		int result = thread_set_cpus(mask->thread.tid, &request);

		if (result < 0 && result != -ESRCH)
			return error_errno(error, result, "cannot move thread %d",
					   mask->thread.tid);
		changed++;
	}
	return changed;
}

static int set_all(const struct host *host, const struct domain_info *info,
		   const struct pinning *pins, struct error *error)
{
	int changed = 1;

	for (int i = 0; changed > 0 && i < PASSES_MAX; i++)
		changed = pass(host, info, pins, error);
	return MIN(changed, 0);
}

/* With the masks of ours that are still in force, if `earlier`. Fails only with -ENOMEM. */
static int fill_journal(const struct domain_info *info, const struct pinning *pins, bool earlier,
			struct affinity_journal *journal)
{
	const struct cpuset *usual = NULL;
	int result = 0;

	ARRAY_FOREACH(pin, pins->pins, pins->count)
		result |= affinity_journal_add_applied(journal, &pin->cpus);
	ARRAY_FOREACH(mask, info->masks.items, info->masks.count) {
		if (earlier && mask->ours)
			result |= affinity_journal_add_applied(journal, &mask->actual);
		/* The main thread is the first. */
		if (!usual || !cpuset_equal(usual, &mask->original))
			result |= affinity_journal_add_original(journal, mask->thread.tid,
								&mask->original);
		usual = usual ?: &mask->original;
	}
	return result;
}

static int write_journal(struct domain_info *info, const struct pinning *pins, bool earlier,
			 struct error *error)
{
	struct affinity_journal *journal = &info->journal;
	struct affinity_journal fresh = { true, journal->nodes, journal->home, .applied = NULL };

	affinity_journal_clear(journal);
	*journal = fresh;
	if (fill_journal(info, pins, earlier, journal) < 0)
		return error_no_memory(error);
	if (!affinity_journal_original(journal, info->pid))
		return error_set(error, ENOENT, "the guest has stopped");
	return affinity_journal_write(info->process.text, journal, error);
}

int affinity_place(const struct host *host, struct domain_info *info, struct placement placement,
		   struct error *error)
{
	CLEAR(pinning_clear) struct pinning pins = { 0 };

	info->journal.nodes = host_ids(host, placement.nodes);
	info->journal.home = host->topology->nodes[placement.home].id;
	return choose(host, info, placement, &pins, error)
		?: write_journal(info, &pins, true, error)
		?: set_all(host, info, &pins, error)
		?: write_journal(info, &pins, false, error);
}

int affinity_restore(const struct host *host, const struct domain_info *info, struct error *error)
{
	int result = info->journal.present ? set_all(host, info, NULL, error) : 0;

	if (result == 0)
		affinity_journal_remove(info->process.text);
	return result;
}

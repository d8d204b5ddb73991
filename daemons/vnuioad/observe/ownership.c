// SPDX-License-Identifier: BSD-2-Clause
#include "observe/domain_info.h"

#include "common/sysfs.h"

#include <limits.h>
#include <time.h>

/* virtbench renews a short lease; one that reaches further than this is not believed. */
#define LEASE_MAX_S 600

const struct cpuset *domain_info_pin_of(const struct pinning *pinning, const struct thread *thread)
{
	const struct cpuset *pin = NULL;

	if (thread->role == THREAD_VCPU)
		pin = pinning_find(pinning, PIN_VCPU, thread->id);
	if (thread->role == THREAD_IO)
		pin = pinning_find(pinning, PIN_IOTHREAD, thread->id);
	return pin ?: pinning_find(pinning, PIN_EMULATOR, 0);
}

/* The kernel leaves the CPUs that are offline, or outside the guest's cgroup, out of a mask. */
static bool is_result_of(const struct host *host, const struct cpuset *actual,
			 const struct cpuset *set)
{
	struct cpuset expected = *set;

	cpuset_and(&expected, &host->shared);
	return cpuset_covers(set, actual) && cpuset_covers(actual, &expected);
}

struct cpuset thread_cgroup_cpus(const struct host *host, pid_t tid)
{
	struct cpuset cpus = host->topology->online;
	char cgroup[PATH_MAX];

	if (sysfs_read(cgroup, sizeof(cgroup), "%s/proc/%d/cpuset", host->root, tid) == 0)
		cpuset_read(&cpus, "%s/sys/fs/cgroup%s/cpuset.cpus.effective", host->root, cgroup);
	return cpus;
}

/*
 * A thread runs on what its cgroup leaves of its mask, or on the whole cgroup if that is nothing.
 * Linux 6.2 and later bring the mask back when the cgroup grows, so it must still be undone.
 */
static bool is_narrowed(const struct host *host, const struct affinity_journal *journal,
			const struct thread_mask *mask)
{
	struct cpuset allowed = thread_cgroup_cpus(host, mask->thread.tid);

	ARRAY_FOREACH(applied, journal->applied, journal->applied_count) {
		struct cpuset left = *applied;

		cpuset_and(&left, &allowed);
		if (cpuset_equal(&mask->actual, cpuset_is_empty(&left) ? &allowed : &left))
			return true;
	}
	return false;
}

static void find_original(const struct host *host, const struct domain_info *info,
			  struct thread_mask *mask)
{
	const struct affinity_journal *journal = &info->journal;
	struct cpuset listed = *domain_info_pin_of(&info->definition.pinning, &mask->thread);

	ARRAY_FOREACH(applied, journal->applied, journal->applied_count)
		mask->ours |= is_result_of(host, &mask->actual, applied);
	if (!mask->ours && journal->present)
		mask->ours = mask->narrowed = is_narrowed(host, journal, mask);
	mask->original = mask->actual;
	if (!mask->ours)
		return;
	mask->original = *(affinity_journal_original(journal, mask->thread.tid)
				   ?: affinity_journal_original(journal, info->pid));
	/* Its owner may since have pinned it through libvirt, to the very CPUs that we chose. */
	cpuset_and(&listed, &mask->original);
	if (!cpuset_is_empty(&listed))
		mask->original = listed;
}

int thread_masks_read(const struct host *host, const struct domain_info *info,
		      const struct threads *threads, struct thread_masks *masks)
{
	ARRAY_FOREACH(thread, threads->items, threads->count) {
		struct thread_mask mask = { .thread = *thread };

		if (thread_get_cpus(thread->tid, &mask.actual) < 0)
			continue;
		find_original(host, info, &mask);
		if (!array_append(&masks->items, &masks->count, sizeof(mask)))
			return -ENOMEM;
		masks->items[masks->count - 1] = mask;
	}
	return 0;
}

void thread_masks_clear(struct thread_masks *masks)
{
	free(masks->items);
	*masks = (struct thread_masks){ 0 };
}

static void claim(const struct host *host, struct domain_info *info, const struct cpuset *cpus)
{
	const struct topology *topology = host->topology;
	bool narrow = true;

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

static bool leaves_a_choice(const struct host *host, const struct cpuset *cpus)
{
	return cpuset_covers(cpus, &host->shared) || host_is_range(host, cpus);
}

/* Takes in a mask that the guest's owner has given one of its threads. */
static void respect(const struct host *host, struct domain_info *info, const struct cpuset *cpus)
{
	struct definition *definition = &info->definition;

	cpuset_and(&definition->range, cpus);
	info->pinned |= !leaves_a_choice(host, &definition->range);
	if (definition->defined)
		info->pinned |= !cpuset_covers(cpus, &host->shared);
	else if (!leaves_a_choice(host, cpus))
		claim(host, info, cpus);
}

static struct placement placement_of(const struct host *host, const struct cpuset *ids, int home_id)
{
	int home = topology_index_of_id(host->topology, home_id);
	nodemask nodes = host_nodes(host, ids);

	return home >= 0 && nodes & NODE_BIT(home) ? (struct placement){ nodes, home }
						   : (struct placement){ 0 };
}

static void find_pins_owner(const struct host *host, struct domain_info *info)
{
	const struct pinning *pinning = &info->definition.pinning;
	const struct undo_record *record = &info->record;
	bool pinned_by_us = !cpuset_is_empty(&record->nodes) || record->journal.previous.count;

	info->pins_in_xml = pinned_by_us && undo_record_owns_pins(record, pinning, &host->shared);
	if (info->pins_in_xml) {
		info->placement = placement_of(host, &record->nodes, record->home);
		return;
	}
	/* What is left of our own pins claims nothing. */
	ARRAY_FOREACH(pin, pinning->pins, pinning->count) {
		if (pinned_by_us && pin_journal_owns(&record->journal, pin))
			info->pinned |= !cpuset_covers(&pin->cpus, &host->shared);
		else
			respect(host, info, &pin->cpus);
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

/*
 * A cgroup's limit that no definition shows. It is ours if libvirtd died while pages moved. It is
 * someone else's if it leaves no choice.
 */
static void find_unlisted_binding(const struct host *host, struct domain_info *info)
{
	struct cpuset allowed = allowed_nodes(host, info->pid);
	nodemask nodes = host_nodes(host, &allowed);

	if (info->binding != OWNER_NOBODY || !nodes || !(host_nodes_with_memory(host) & ~nodes))
		return;
	if (cpuset_equal(&allowed, &info->record.memory))
		info->binding = OWNER_US;
	else if (cpuset_count(&allowed) == 1)
		info->binding = OWNER_OTHER;
	info->bound = info->binding ? nodes : 0;
}

static void find_skip(struct domain_info *info)
{
	const struct definition *definition = &info->definition;
	long long now = time(NULL);

	if (info->pinned)
		info->placement = (struct placement){ 0 };
	if (*info->problem.text)
		info->skip = SKIP_UNREADABLE;
	else if (definition->measured_until > now &&
		 definition->measured_until <= now + LEASE_MAX_S)
		info->skip = SKIP_MEASURED;
	else if (info->pinned || info->binding == OWNER_OTHER || definition->automatic)
		info->skip = definition->defined ? SKIP_DEFINED : SKIP_PINNED;
	else if (definition->ignored)
		info->skip = SKIP_OPTED_OUT;
	else
		info->skip = definition->vhost_user ? SKIP_VHOST_USER : SKIP_NONE;
}

void ownership_from_definition(const struct host *host, struct domain_info *info)
{
	find_pins_owner(host, info);
	find_binding_owner(host, info);
	find_skip(info);
}

/* Whether the mask comes from a pin that its record has, even if the pins are half changed. */
static bool is_recorded(const struct host *host, const struct domain_info *info,
			const struct thread_mask *mask)
{
	const struct pin_journal *pins = &info->record.journal;

	if (!info->record.present)
		return false;
	ARRAY_FOREACH(pin, pins->applied.pins, pins->applied.count) {
		if (!cpuset_is_empty(&info->record.nodes) &&
		    is_result_of(host, &mask->actual, &pin->cpus))
			return true;
	}
	return pins->previous.count;
}

/* The CPUs that a thread would have without us. */
static struct cpuset unplaced_cpus(const struct host *host, const struct thread_mask *mask)
{
	struct cpuset cpus =
		mask->narrowed ? thread_cgroup_cpus(host, mask->thread.tid) : mask->original;

	cpuset_and(&cpus, &mask->original);
	return cpuset_is_empty(&cpus) ? mask->actual : cpus;
}

int ownership_from_kernel(const struct host *host, struct domain_info *info)
{
	if (thread_masks_read(host, info, &info->threads, &info->masks) < 0)
		return -ENOMEM;
	if (info->journal.present)
		info->placement = placement_of(host, &info->journal.nodes, info->journal.home);
	ARRAY_FOREACH(mask, info->masks.items, info->masks.count) {
		struct cpuset cpus = unplaced_cpus(host, mask);

		if (!is_recorded(host, info, mask))
			respect(host, info, &cpus);
	}
	find_unlisted_binding(host, info);
	find_skip(info);
	return 0;
}

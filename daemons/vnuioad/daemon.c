// SPDX-License-Identifier: BSD-2-Clause
#include "daemon.h"

#include "act/act.h"
#include "decide/plan.h"
#include "decide/policy.h"
#include "common/daemon/privilege.h"
#include "common/config/units.h"

#include <libxml/parser.h>
#include <string.h>

/* To read another user's numa_maps and libvirt's files; to move its threads and pages. */
#define NEEDED_TO_WATCH (PRIVILEGE(CAP_SYS_PTRACE) | PRIVILEGE(CAP_DAC_READ_SEARCH))
#define NEEDED_TO_ACT PRIVILEGE(CAP_SYS_NICE)
/* Samples between searches for new QEMU processes. */
#define SEARCH_SAMPLES 3

static void on_changed(void *context, const char *uuid)
{
	struct guest *guest = inventory_add(((struct placer *)context)->inventory, uuid);

	if (guest)
		guest->timers.read_due_ns = 0;
}

static void on_finished(void *context)
{
	workers_finish_one(&((struct placer *)context)->workers);
}

static void on_notice(void *context)
{
	hypervisor_deliver(&((struct placer *)context)->hypervisor);
}

static void reserve(const struct inventory *inventory, struct guest *guest)
{
	const struct domain_info *info = guest->info;
	nodemask nodes = info->skip ? host_nodes(&inventory->host, &info->definition.memory_nodes)
				    : inventory_plan_start(inventory, guest, true).nodes;

	guest->state.reserved = nodes;
	if (nodes)
		log_info("%s: reserved %s on %s for its start", guest_name(guest),
			 units_bytes(guest->state.memory_bytes).text,
			 explain_nodes(&inventory->snapshot, nodes).text);
}

static void keep_reservations(struct inventory *inventory, uint64_t now_ns)
{
	for (size_t i = 0; i < inventory->count; i++) {
		struct guest *guest = inventory->guests[i];
		struct timers *timers = &guest->timers;

		if (timers->reserved_until_ns && now_ns >= timers->reserved_until_ns)
			guest->state.reserved = timers->reserved_until_ns = timers->read_due_ns = 0;
		else if (timers->needs_reservation)
			reserve(inventory, guest);
		timers->needs_reservation = false;
		inventory->snapshot.guests[i].reserved = guest->state.reserved;
	}
}

bool placer_is_connected(const struct placer *placer)
{
	return placer->processes || hypervisor_is_connected(&placer->hypervisor);
}

/* Nothing new starts while libvirt is away, but a guest that is due to leave its node may. */
static bool may_act(const struct placer *placer, struct decision *decision, bool connected,
		    const struct domain_info *info)
{
	if (!placer->settled || placer->paused || connected)
		return placer->settled && !placer->paused;
	if (!info || !info->journal.present ||
	    (decision->action != ACTION_MOVE && decision->action != ACTION_RELEASE))
		return false;
	decision->action = ACTION_RELEASE;
	decision->target = (struct placement){ 0 };
	return true;
}

/* Until every guest has been read once, the cores that they have pinned are not known. */
static bool knows_all_guests(const struct inventory *inventory)
{
	for (size_t i = 0; i < inventory->count; i++) {
		if (!inventory->guests[i]->info && !inventory->guests[i]->unreadable)
			return false;
	}
	return true;
}

/* Even a paused daemon guards the bindings that `restore` could not lift. */
static void guard_binding(struct placer *placer, struct guest *guest)
{
	if (guest->decision.memory != MEMORY_IS_SHORT || guest->state.acting ||
	    guest->state.skip == SKIP_MIGRATING)
		return;
	guest->decision.action = ACTION_WIDEN;
	dispatch_action(placer, guest);
}

static int decide(struct placer *placer, uint64_t now_ns, bool connected)
{
	struct inventory *inventory = placer->inventory;
	CLEANUP(free) struct decision *decisions = calloc(inventory->count + 1, sizeof(*decisions));
	uint64_t start_ns = units_now_ns();

	if (!decisions || policy_decide(&inventory->snapshot, now_ns, decisions) < 0)
		return -ENOMEM;
	placer->decision_ns += units_now_ns() - start_ns;
	for (size_t i = 0; i < inventory->count; i++) {
		struct guest *guest = inventory->guests[i];
		bool acts = may_act(placer, &decisions[i], connected, guest->info);

		decisions[i].guest = &guest->state;
		guest->decision = decisions[i];
		/* An action that is not taken must not start a pause. */
		if (acts || !decisions[i].action)
			guest->state.history = decisions[i].history;
		if (acts)
			dispatch_action(placer, guest);
		else if (connected)
			guard_binding(placer, guest);
	}
	return 0;
}

static void on_process(void *context, const char *key)
{
	inventory_add(((struct placer *)context)->inventory, key);
}

static int sample(struct placer *placer, struct error *error)
{
	struct inventory *inventory = placer->inventory;
	bool connected =
		!placer->idle && (placer->processes || hypervisor_connect(&placer->hypervisor));
	uint64_t now_ns = units_now_ns();

	if (connected && placer->processes && placer->samples % SEARCH_SAMPLES == 0 &&
	    processes_list(on_process, placer, error) < 0)
		return -EIO;
	if (inventory_sample(inventory, now_ns, error) < 0)
		return -EIO;
	keep_reservations(inventory, now_ns);
	placer->settled |= connected && knows_all_guests(inventory);

	uint64_t deciding_ns = placer->decision_ns;

	if (decide(placer, now_ns, connected) < 0)
		return error_no_memory(error);
	for (size_t i = 0; connected && i < inventory->count; i++)
		dispatch_read(placer, inventory->guests[i], now_ns);
	placer->samples++;
	placer->sample_ns += units_now_ns() - now_ns - (placer->decision_ns - deciding_ns);
	return 0;
}

static void on_timer(void *context)
{
	struct placer *placer = context;
	struct error error;

	daemon_set_fault(placer->daemon,
			 sample(placer, &error) < 0 ? &error : &placer->hypervisor.fault);
}

static int set_timer(struct placer *placer, struct error *error)
{
	return placer->idle
		       ? 0
		       : daemon_every(placer->daemon, placer->config->interval_ns, on_timer, error);
}

static int open_sockets(struct placer *placer, const struct config *config, struct error *error)
{
	struct daemon_sockets sockets = { config->control,
					  .exclusive = !placer->idle && !placer->dry_run,
					  .metrics = config->metrics };

	return daemon_listen(placer->daemon, &sockets, error);
}

int placer_check_source(const struct config *config, struct error *error)
{
	if (config->limits.memory == MEMORY_BIND && !hypervisor_is_libvirt(config))
		return error_set(
			error, EINVAL,
			"\"memory = bind\" needs libvirt, and the guests here are plain processes; use \"memory = move\"");
	return 0;
}

int placer_reload(void *context, struct error *error)
{
	struct placer *placer = context;
	const struct config *old = placer->config;
	CLEANUP(config_free) struct config *config = config_load(placer->config_path, error);

	if (!config)
		return -EINVAL;
	if (strcmp(config->uri, old->uri) != 0)
		return daemon_needs_restart("uri", error);
	if (hypervisor_is_libvirt(config) == placer->processes)
		return daemon_needs_restart("guests", error);
	if (strcmp(config->calibration, old->calibration) != 0)
		return daemon_needs_restart("calibration", error);
	if (placer_check_source(config, error) < 0 || open_sockets(placer, config, error) < 0 ||
	    inventory_configure(placer->inventory, config, error) < 0)
		return -EINVAL;
	config_free(placer->config);
	placer->config = TAKE(config);
	placer->paused = false;
	if (placer->config->limits.memory != MEMORY_MOVE)
		placer->cancel_pages = true;
	for (size_t i = 0; i < placer->inventory->count; i++)
		placer->inventory->guests[i]->timers.read_due_ns = 0;
	return set_timer(placer, error);
}

static int nodes_with_cpus(const struct topology *topology)
{
	int count = 0;

	for (int i = 0; i < topology->node_count; i++)
		count += !cpuset_is_empty(&topology->nodes[i].cpus);
	return count;
}

static void describe_host(const struct placer *placer)
{
	const struct inventory *inventory = placer->inventory;
	const struct topology *topology = inventory->host.topology;

	if (placer->idle) {
		log_info("this host has one NUMA node, so there is nothing to place; idling");
		return;
	}
	log_info("%d nodes, with %s distances%s", topology->node_count,
		 inventory->calibrated ? "measured" : "the firmware's",
		 placer->dry_run ? "; a dry run, which changes nothing" : "");
	if (placer->processes)
		log_info("watching plain QEMU processes, without libvirt");
	if (!inventory->has_counters)
		log_info("no memory access counters: %s", inventory->no_counters.text);
	ARRAY_FOREACH(nic, topology->nics, topology->nic_count) {
		if (nic->node < 0 && !config_nic(placer->config, nic->name))
			log_info("the node of %s is unknown; \"node =\" under [nic %s] supplies it",
				 nic->name, nic->name);
	}
}

static int start_libvirt(struct placer *placer, struct error *error)
{
	xmlInitParser();
	placer->hypervisor = (struct hypervisor){
		.uri = strdup(placer->config->uri), &placer->workers, on_changed, placer
	};

	int notices = hypervisor_start(&placer->hypervisor, error);

	return notices < 0 ? notices
			   : daemon_on_readable(placer->daemon, notices, on_notice, error);
}

static int start_working(struct placer *placer, struct error *error)
{
	/* Debian's kernels want CAP_SYS_ADMIN for any counter, unless a sysctl is lowered. */
	uint64_t counting = PRIVILEGE(CAP_PERFMON) |
			    (placer->inventory->has_counters ? PRIVILEGE(CAP_SYS_ADMIN) : 0);
	uint64_t needed = NEEDED_TO_WATCH | (placer->dry_run ? 0 : NEEDED_TO_ACT);

	if (privilege_require(needed, error) < 0 ||
	    privilege_keep_only(needed | counting | PRIVILEGE(CAP_DAC_OVERRIDE), error) < 0)
		return -EPERM;
	if (!placer->dry_run)
		affinity_journals_list(NULL, NULL);

	int finished = workers_start(&placer->workers, error);

	if (finished < 0 || daemon_on_readable(placer->daemon, finished, on_finished, error) < 0 ||
	    (!placer->processes && start_libvirt(placer, error) < 0))
		return -EIO;
	placer->working = true;
	return set_timer(placer, error);
}

int placer_start(void *context, struct daemon *daemon, struct error *error)
{
	struct placer *placer = context;

	placer->daemon = daemon;
	placer->config = config_load(placer->config_path, error);
	placer->inventory =
		placer->config ? inventory_new(placer->config, placer->root, error) : NULL;
	if (!placer->inventory)
		return -EINVAL;
	if (placer_check_source(placer->config, error) < 0)
		return -EINVAL;
	placer->processes = !hypervisor_is_libvirt(placer->config);
	placer->inventory->dry_run = placer->dry_run;
	placer->idle = nodes_with_cpus(placer->inventory->host.topology) < 2;
	if (!placer->idle && privilege_require(NEEDED_TO_WATCH, error) < 0)
		return -EPERM;
	if (open_sockets(placer, placer->config, error) < 0 ||
	    (!placer->idle && start_working(placer, error) < 0))
		return -EIO;
	describe_host(placer);
	return sample(placer, error);
}

/* Threads are put back without libvirt, which may be down or hang, unless virtbench has them. */
static bool needs_libvirt(const struct placer *placer)
{
	if (!placer->working || placer->processes)
		return false;

	bool binds = placer->config->limits.memory == MEMORY_BIND;

	for (size_t i = 0; i < placer->inventory->count; i++) {
		const struct guest *guest = placer->inventory->guests[i];
		const struct domain_info *info = guest->info;

		if ((binds && (guest->timers.acted_ns || guest->state.acting)) ||
		    (info && (info->record.present || info->skip == SKIP_MEASURED)))
			return true;
	}
	return hypervisor_is_connected(&placer->hypervisor) &&
	       !(placer->settled && knows_all_guests(placer->inventory));
}

int placer_stop(void *context, enum daemon_end end, struct error *error)
{
	struct placer *placer = context;
	const char *uri = needs_libvirt(placer) ? placer->config->uri : NULL;
	int result = 0;

	placer->cancel_pages = true;
	if (placer->acting)
		log_info("waiting for %u moves to end", placer->acting);
	if (end == DAEMON_RESTARTING && !placer->dry_run)
		log_info("placements stay, for the next vnuioad; \"vnuioad restore\" undoes them");
	workers_stop(&placer->workers);
	hypervisor_stop(&placer->hypervisor);
	if (end == DAEMON_STOPPED && placer->working && !placer->dry_run &&
	    act_restore_all(&placer->inventory->host, uri, error) < 0)
		result = error_prefix(error, EIO, "placements remain");
	inventory_free(placer->inventory);
	config_free(placer->config);
	return result;
}

// SPDX-License-Identifier: BSD-2-Clause
#include "daemon.h"

#include "act/act.h"
#include "decide/plan.h"
#include "decide/policy.h"
#include "common/daemon/privilege.h"
#include "common/config/units.h"

#include <libxml/parser.h>
#include <string.h>

/* To read another user's numa_maps and libvirt's files; to set vhost threads' CPUs. */
#define NEEDED_TO_WATCH (PRIVILEGE(CAP_SYS_PTRACE) | PRIVILEGE(CAP_DAC_READ_SEARCH))
#define NEEDED_TO_ACT PRIVILEGE(CAP_SYS_NICE)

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

static int decide(struct inventory *inventory, uint64_t now_ns, bool may_act)
{
	CLEANUP(free) struct decision *decisions = calloc(inventory->count + 1, sizeof(*decisions));

	if (!decisions || policy_decide(&inventory->snapshot, now_ns, decisions) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < inventory->count; i++) {
		decisions[i].guest = &inventory->guests[i]->state;
		inventory->guests[i]->decision = decisions[i];
		/* An action that is not taken must not start a pause. */
		if (may_act || !decisions[i].action)
			inventory->guests[i]->state.history = decisions[i].history;
	}
	return 0;
}

static bool is_due_for_reading(const struct placer *placer, const struct guest *guest,
			       uint64_t now_ns)
{
	bool newly_busy = guest->timers.read_while_quiet &&
			  plan_is_busy(&placer->config->limits, &guest->state);

	return !guest->timers.reading && !guest->state.acting &&
	       (now_ns >= guest->timers.read_due_ns || guest->seen.process_gone || newly_busy);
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

static int sample(struct placer *placer, struct error *error)
{
	struct inventory *inventory = placer->inventory;
	bool connected = !placer->idle && hypervisor_connect(&placer->hypervisor);
	uint64_t now_ns = units_now_ns();

	if (inventory_sample(inventory, now_ns, error) < 0)
		return -EIO;
	keep_reservations(inventory, now_ns);
	placer->settled |= connected && knows_all_guests(inventory);

	bool may_act = connected && placer->settled && !placer->paused;
	uint64_t sampled_ns = units_now_ns();

	if (decide(inventory, now_ns, may_act) < 0)
		return error_no_memory(error);
	placer->samples++;
	placer->sample_ns += sampled_ns - now_ns;
	placer->decision_ns += units_now_ns() - sampled_ns;
	for (size_t i = 0; connected && i < inventory->count; i++) {
		if (may_act)
			dispatch_action(placer, inventory->guests[i]);
		else
			guard_binding(placer, inventory->guests[i]);
		if (is_due_for_reading(placer, inventory->guests[i], now_ns))
			dispatch_read(placer, inventory->guests[i]);
	}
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

int placer_reload(void *context, struct error *error)
{
	struct placer *placer = context;
	const struct config *old = placer->config;
	CLEANUP(config_free) struct config *config = config_load(placer->config_path, error);

	if (!config)
		return -EINVAL;
	if (strcmp(config->uri, old->uri) != 0)
		return daemon_needs_restart("uri", error);
	if (strcmp(config->calibration, old->calibration) != 0)
		return daemon_needs_restart("calibration", error);
	if (open_sockets(placer, config, error) < 0 ||
	    inventory_configure(placer->inventory, config, error) < 0)
		return -EINVAL;
	config_free(placer->config);
	placer->config = TAKE(config);
	placer->paused = false;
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
	if (!inventory->has_counters)
		log_info("no memory access counters: %s", inventory->no_counters.text);
	ARRAY_FOREACH(nic, topology->nics, topology->nic_count) {
		if (nic->node < 0 && !config_nic(placer->config, nic->name))
			log_info("the node of %s is unknown; \"node =\" under [nic %s] supplies it",
				 nic->name, nic->name);
	}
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
	xmlInitParser();
	placer->hypervisor = (struct hypervisor){
		.uri = strdup(placer->config->uri), &placer->workers, on_changed, placer
	};

	int finished = workers_start(&placer->workers, error);
	int notices = finished < 0 ? finished : hypervisor_start(&placer->hypervisor, error);

	if (notices < 0 || daemon_on_readable(placer->daemon, finished, on_finished, error) < 0 ||
	    daemon_on_readable(placer->daemon, notices, on_notice, error) < 0)
		return -EIO;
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

static bool has_placed_any(const struct placer *placer)
{
	for (size_t i = 0; i < placer->inventory->count; i++) {
		const struct guest *guest = placer->inventory->guests[i];

		if (guest->timers.acted_ns || guest->state.acting ||
		    (guest->info && guest->info->record.present))
			return true;
	}
	return false;
}

int placer_stop(void *context, enum daemon_end end, struct error *error)
{
	struct placer *placer = context;
	int result = 0;
	bool restores = end == DAEMON_STOPPED && !placer->dry_run &&
			(hypervisor_is_connected(&placer->hypervisor) || has_placed_any(placer));

	if (placer->acting)
		log_info("waiting for %u moves to end", placer->acting);
	if (end == DAEMON_RESTARTING && !placer->dry_run)
		log_info("placements stay, for the next vnuioad; \"vnuioad restore\" undoes them");
	workers_stop(&placer->workers);
	hypervisor_stop(&placer->hypervisor);
	if (restores && act_restore_all(&placer->inventory->host, placer->config->uri, error) < 0)
		result = error_prefix(error, EIO, "placements remain");
	inventory_free(placer->inventory);
	config_free(placer->config);
	return result;
}

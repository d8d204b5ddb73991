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
	struct guest *guest = inventory_add(((struct placer *)context)->fleet, uuid);

	if (guest)
		guest->read_due_ns = 0;
}

static void keep_reservations(struct placer *placer, uint64_t now_ns)
{
	struct inventory *fleet = placer->fleet;

	for (size_t i = 0; i < fleet->count; i++) {
		struct guest *guest = fleet->guests[i];

		if (guest->reserved_until_ns && now_ns >= guest->reserved_until_ns) {
			guest->reserved_until_ns = guest->read_due_ns = 0;
			guest->state.reserved = 0;
		} else if (guest->needs_reservation) {
			const struct domain_info *facts = guest->facts;

			guest->state.reserved =
				facts->hold
					? site_nodes(&fleet->site, &facts->definition.memory_nodes)
					: inventory_seat_for_start(fleet, guest, true).nodes;
			if (guest->state.reserved)
				log_info("%s: reserved %s on %s for its start", guest_name(guest),
					 units_bytes(guest->state.memory_bytes).text,
					 explain_nodes(&fleet->snapshot, guest->state.reserved)
						 .text);
		}
		guest->needs_reservation = false;
		fleet->snapshot.guests[i].reserved = guest->state.reserved;
	}
}

static int decide(struct placer *placer, uint64_t now_ns, bool may_act)
{
	struct inventory *fleet = placer->fleet;
	CLEANUP(free) struct verdict *verdicts = calloc(fleet->count + 1, sizeof(*verdicts));

	if (!verdicts ||
	    policy_decide(&placer->config->limits, &fleet->snapshot, now_ns, verdicts) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < fleet->count; i++) {
		fleet->guests[i]->verdict = verdicts[i];
		/* An action that is not taken must not start a pause. */
		if (may_act || !verdicts[i].action)
			fleet->guests[i]->state.history = verdicts[i].history;
	}
	return 0;
}

static bool is_due_for_reading(const struct placer *placer, const struct guest *guest,
			       uint64_t now_ns)
{
	bool newly_busy =
		guest->read_while_quiet && plan_is_busy(&placer->config->limits, &guest->state);

	return !guest->reading && !guest->state.acting &&
	       (now_ns >= guest->read_due_ns || guest->process_gone || newly_busy);
}

/* Until every guest has been read once, the cores that they have pinned are not known. */
static bool knows_all_guests(const struct inventory *fleet)
{
	for (size_t i = 0; i < fleet->count; i++) {
		if (!fleet->guests[i]->facts && !fleet->guests[i]->unreadable)
			return false;
	}
	return true;
}

/* Even a paused daemon guards the bindings that `restore` could not lift. */
static void guard_binding(struct placer *placer, virConnectPtr connection, struct guest *guest)
{
	if (guest->verdict.memory != MEMORY_IS_SHORT || guest->state.acting ||
	    guest->state.hold == HOLD_MIGRATING)
		return;
	guest->verdict.action = ACTION_WIDEN;
	dispatch_action(placer, connection, guest);
}

static int sample(struct placer *placer, struct error *error)
{
	struct inventory *fleet = placer->fleet;
	virConnectPtr connection = placer->idle ? NULL : hypervisor_connection(placer->hypervisor);
	uint64_t now_ns = units_now_ns();

	if (inventory_sample(fleet, now_ns, error) < 0)
		return -EIO;
	keep_reservations(placer, now_ns);
	placer->settled |= connection && knows_all_guests(fleet);

	bool may_act = connection && placer->settled && !placer->paused;
	uint64_t sampled_ns = units_now_ns();

	if (decide(placer, now_ns, may_act) < 0)
		return error_no_memory(error);
	placer->samples++;
	placer->sample_ns += sampled_ns - now_ns;
	placer->decision_ns += units_now_ns() - sampled_ns;
	for (size_t i = 0; connection && i < fleet->count; i++) {
		if (may_act)
			dispatch_action(placer, connection, fleet->guests[i]);
		else
			guard_binding(placer, connection, fleet->guests[i]);
		if (is_due_for_reading(placer, fleet->guests[i], now_ns))
			dispatch_read(placer, connection, fleet->guests[i]);
	}
	return 0;
}

static void on_timer(void *context)
{
	struct placer *placer = context;
	struct error error;

	daemon_set_fault(placer->daemon, sample(placer, &error) < 0 ? &error : NULL);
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
	    inventory_configure(placer->fleet, config, error) < 0)
		return -EINVAL;
	config_free(placer->config);
	placer->config = TAKE(config);
	placer->paused = false;
	for (size_t i = 0; i < placer->fleet->count; i++)
		placer->fleet->guests[i]->read_due_ns = 0;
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
	const struct inventory *fleet = placer->fleet;
	const struct topology *topology = fleet->site.topology;

	if (placer->idle) {
		log_info("this host has one NUMA node, so there is nothing to place; idling");
		return;
	}
	log_info("%d nodes, with %s distances%s", topology->node_count,
		 fleet->calibrated ? "measured" : "the firmware's",
		 placer->dry_run ? "; a dry run, which changes nothing" : "");
	if (!fleet->counter_kind)
		log_info("no memory access counters: %s", fleet->no_counters.text);
	for (const struct topology_nic *nic = topology->nics;
	     nic < topology->nics + topology->nic_count; nic++) {
		if (nic->node < 0 && !config_nic(placer->config, nic->name))
			log_info("the node of %s is unknown; \"node =\" under [nic %s] supplies it",
				 nic->name, nic->name);
	}
}

static int start_working(struct placer *placer, struct error *error)
{
	/* Debian's kernels want CAP_SYS_ADMIN for any counter, unless a sysctl is lowered. */
	uint64_t counting = PRIVILEGE(CAP_PERFMON) |
			    (placer->fleet->counter_kind ? PRIVILEGE(CAP_SYS_ADMIN) : 0);
	uint64_t needed = NEEDED_TO_WATCH | (placer->dry_run ? 0 : NEEDED_TO_ACT);

	if (privilege_require(needed, error) < 0 ||
	    privilege_keep_only(needed | counting | PRIVILEGE(CAP_DAC_OVERRIDE), error) < 0)
		return -EPERM;
	xmlInitParser();
	placer->workers = workers_new(daemon_base(placer->daemon), error);
	if (!placer->workers)
		return -EIO;
	placer->hypervisor =
		hypervisor_new(placer->config->uri, placer->workers, on_changed, placer, error);
	return placer->hypervisor ? set_timer(placer, error) : -EIO;
}

int placer_start(void *context, struct daemon *daemon, struct error *error)
{
	struct placer *placer = context;

	placer->daemon = daemon;
	placer->config = config_load(placer->config_path, error);
	placer->fleet = placer->config ? inventory_new(placer->config, placer->root, error) : NULL;
	if (!placer->fleet)
		return -EINVAL;
	placer->fleet->pretends = placer->dry_run;
	placer->idle = nodes_with_cpus(placer->fleet->site.topology) < 2;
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
	for (size_t i = 0; i < placer->fleet->count; i++) {
		const struct guest *guest = placer->fleet->guests[i];

		if (guest->acted_ns || guest->state.acting ||
		    (guest->facts && guest->facts->record.present))
			return true;
	}
	return false;
}

int placer_stop(void *context, enum daemon_end end, struct error *error)
{
	struct placer *placer = context;
	int result = 0;
	bool restores = end == DAEMON_STOPPED && !placer->dry_run &&
			(hypervisor_is_connected(placer->hypervisor) || has_placed_any(placer));

	if (placer->acting)
		log_info("waiting for %u moves to end", placer->acting);
	if (end == DAEMON_RESTARTING && !placer->dry_run)
		log_info("placements stay, for the next vnuioad; \"vnuioad restore\" undoes them");
	hypervisor_silence();
	workers_free(placer->workers);
	hypervisor_free(placer->hypervisor);
	if (restores && act_restore_all(&placer->fleet->site, placer->config->uri, error) < 0)
		result = error_prefix(error, EIO, "placements remain");
	inventory_free(placer->fleet);
	config_free(placer->config);
	return result;
}

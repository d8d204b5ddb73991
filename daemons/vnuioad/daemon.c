// SPDX-License-Identifier: BSD-2-Clause
#include "daemon.h"

#include "act/act.h"
#include "observe/uplink_resolve.h"
#include "decide/plan.h"
#include "decide/policy.h"
#include "common/log.h"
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

static void keep_reservations(struct placer *daemon, uint64_t now_ns)
{
	struct inventory *fleet = daemon->fleet;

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

static int decide(struct placer *daemon, uint64_t now_ns, bool may_act)
{
	struct inventory *fleet = daemon->fleet;
	CLEANUP(free) struct verdict *verdicts = calloc(fleet->count + 1, sizeof(*verdicts));

	if (!verdicts ||
	    policy_decide(&daemon->config->limits, &fleet->snapshot, now_ns, verdicts) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < fleet->count; i++) {
		fleet->guests[i]->verdict = verdicts[i];
		/* An action that is not taken must not start a pause. */
		if (may_act || !verdicts[i].action)
			fleet->guests[i]->state.history = verdicts[i].history;
	}
	return 0;
}

static bool is_due_for_reading(const struct placer *daemon, const struct guest *guest,
			       uint64_t now_ns)
{
	bool newly_busy =
		guest->read_while_quiet && plan_is_busy(&daemon->config->limits, &guest->state);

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
static void guard_binding(struct placer *daemon, virConnectPtr connection, struct guest *guest)
{
	if (guest->verdict.memory != MEMORY_IS_SHORT || guest->state.acting ||
	    guest->state.hold == HOLD_MIGRATING)
		return;
	guest->verdict.action = ACTION_WIDEN;
	dispatch_action(daemon, connection, guest);
}

static int sample(struct placer *daemon, struct error *error)
{
	struct inventory *fleet = daemon->fleet;
	virConnectPtr connection = daemon->idle ? NULL : hypervisor_connection(daemon->hypervisor);
	uint64_t now_ns = units_now_ns();

	if (inventory_sample(fleet, now_ns, error) < 0)
		return -EIO;
	keep_reservations(daemon, now_ns);
	daemon->settled |= connection && knows_all_guests(fleet);

	bool may_act = connection && daemon->settled && !daemon->paused;
	uint64_t sampled_ns = units_now_ns();

	if (decide(daemon, now_ns, may_act) < 0)
		return error_no_memory(error);
	daemon->samples++;
	daemon->sample_ns += sampled_ns - now_ns;
	daemon->decision_ns += units_now_ns() - sampled_ns;
	for (size_t i = 0; connection && i < fleet->count; i++) {
		if (may_act)
			dispatch_action(daemon, connection, fleet->guests[i]);
		else
			guard_binding(daemon, connection, fleet->guests[i]);
		if (is_due_for_reading(daemon, fleet->guests[i], now_ns))
			dispatch_read(daemon, connection, fleet->guests[i]);
	}
	return 0;
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
	struct placer *daemon = context;
	struct error error;
	bool failed = sample(daemon, &error) < 0;

	if (failed && !daemon->sampling_failed)
		log_warning("%s", error.text);
	daemon->sampling_failed = failed;
}

static int set_timer(struct placer *daemon)
{
	struct timeval interval = loop_timeval(daemon->config->interval_ns);

	return daemon->idle ? 0 : event_add(daemon->timer, &interval);
}

static int reload(void *context, struct error *error)
{
	struct placer *daemon = context;
	const struct config *old = daemon->config;
	CLEANUP(config_free) struct config *config = config_load(daemon->config_path, error);

	if (!config)
		return -EINVAL;
	if (strcmp(config->uri, old->uri) != 0 || strcmp(config->control, old->control) != 0 ||
	    strcmp(config->calibration, old->calibration) != 0 ||
	    !endpoint_equal(&config->metrics, &old->metrics))
		return error_set(error, EINVAL,
				 "uri, control, calibration and metrics change only at a restart");
	if (inventory_configure(daemon->fleet, config, error) < 0)
		return -EINVAL;
	config_free(daemon->config);
	daemon->config = TAKE(config);
	daemon->paused = false;
	for (size_t i = 0; i < daemon->fleet->count; i++)
		daemon->fleet->guests[i]->read_due_ns = 0;
	set_timer(daemon);
	return 0;
}

static json_t *serve_reload(void *context, UNUSED const json_t *request, struct error *error)
{
	return loop_reload(((struct placer *)context)->loop, error) < 0 ? NULL : json_true();
}

static json_t *serve_pause(void *context, UNUSED const json_t *request, UNUSED struct error *error)
{
	struct placer *daemon = context;

	if (!daemon->paused && !daemon->dry_run && !daemon->idle) {
		log_info("paused for \"vnuioad restore\"; a reload resumes");
		daemon->paused = true;
	}
	return json_pack("{s:i, s:b}", "acting", daemon->acting, "paused", daemon->paused);
}

static json_t *serve_prepare(void *context, const json_t *request, struct error *error)
{
	struct placer *daemon = context;
	CLEANUP(xmlFreeDoc) xmlDoc *document = xml_parse(json_get_text(request, "xml"), error);
	CLEANUP(domain_info_free)
	struct domain_info *facts =
		document ? domain_info_from_xml(&daemon->fleet->site,
						xmlDocGetRootElement(document), error)
			 : NULL;

	if (!facts)
		return NULL;

	struct guest *guest =
		daemon->idle ? NULL : inventory_add(daemon->fleet, facts->definition.uuid);

	/* The hook does not wait for us, so this can arrive after the guest has started. */
	if (!guest || (guest->facts && guest->facts->pid && getsid(guest->facts->pid) >= 0))
		return json_false();
	for (size_t i = 0; i < facts->definition.port_count; i++)
		uplink_resolve_trace_pci(daemon->fleet->site.root, &facts->definition.ports[i]);
	inventory_set_facts(daemon->fleet, guest, TAKE(facts));
	guest->generation++;
	guest->needs_reservation = true;
	guest->reserved_until_ns = units_now_ns() + daemon->config->reserve_ns;
	return json_true();
}

static json_t *serve_release(void *context, const json_t *request, UNUSED struct error *error)
{
	struct guest *guest =
		inventory_find(((struct placer *)context)->fleet, json_get_text(request, "name"));

	if (!guest)
		return json_false();
	if (guest->state.reserved)
		log_info("%s: freed its reservation", guest_name(guest));
	guest->needs_reservation = false;
	guest->state.reserved = guest->reserved_until_ns = guest->read_due_ns = 0;
	return json_true();
}

static const struct control_command commands[] = {
	{ "status", report_status },
	{ "explain", report_explain },
	{ "reload", serve_reload },
	{ "pause", serve_pause },
	{ "prepare", serve_prepare },
	{ "release", serve_release },
	{ 0 },
};

static int nodes_with_cpus(const struct topology *topology)
{
	int count = 0;

	for (int i = 0; i < topology->node_count; i++)
		count += !cpuset_is_empty(&topology->nodes[i].cpus);
	return count;
}

static void describe_host(const struct placer *daemon)
{
	const struct inventory *fleet = daemon->fleet;
	const struct topology *topology = fleet->site.topology;

	if (daemon->idle) {
		log_info("this host has one NUMA node, so there is nothing to place; idling");
		return;
	}
	log_info("%d nodes, with %s distances%s", topology->node_count,
		 fleet->calibrated ? "measured" : "the firmware's",
		 daemon->dry_run ? "; a dry run, which changes nothing" : "");
	if (!fleet->counter_kind)
		log_info("no memory access counters: %s", fleet->no_counters.text);
	for (const struct topology_nic *nic = topology->nics;
	     nic < topology->nics + topology->nic_count; nic++) {
		if (nic->node < 0 && !config_nic(daemon->config, nic->name))
			log_info("the node of %s is unknown; \"node =\" under [nic %s] supplies it",
				 nic->name, nic->name);
	}
}

static int listen_for_clients(struct placer *daemon, struct error *error)
{
	struct event_base *base = loop_base(daemon->loop);
	const struct config *config = daemon->config;

	daemon->control = control_listen(base, config->control, commands, daemon, error);
	if (!daemon->control)
		return -EIO;
	if (!config->metrics.port)
		return 0;
	daemon->metrics = metrics_listen(base, &config->metrics, exporter_collect, daemon, error);
	return daemon->metrics ? 0 : -EIO;
}

static int start_working(struct placer *daemon, struct error *error)
{
	/* Debian's kernels want CAP_SYS_ADMIN for any counter, unless a sysctl is lowered. */
	uint64_t counting = PRIVILEGE(CAP_PERFMON) |
			    (daemon->fleet->counter_kind ? PRIVILEGE(CAP_SYS_ADMIN) : 0);
	uint64_t needed = NEEDED_TO_WATCH | (daemon->dry_run ? 0 : NEEDED_TO_ACT);

	if (privilege_require(needed, error) < 0 ||
	    privilege_keep_only(needed | counting | PRIVILEGE(CAP_DAC_OVERRIDE), error) < 0)
		return -EPERM;
	xmlInitParser();
	daemon->workers = workers_new(loop_base(daemon->loop), error);
	if (!daemon->workers)
		return -EIO;
	daemon->hypervisor =
		hypervisor_new(daemon->config->uri, daemon->workers, on_changed, daemon, error);
	if (!daemon->hypervisor)
		return -EIO;
	daemon->timer = event_new(loop_base(daemon->loop), -1, EV_PERSIST, on_timer, daemon);
	return !daemon->timer || set_timer(daemon) < 0 ? error_no_memory(error) : 0;
}

static int start(struct placer *daemon, const char *root, struct error *error)
{
	daemon->config = config_load(daemon->config_path, error);
	daemon->fleet = daemon->config ? inventory_new(daemon->config, root, error) : NULL;
	daemon->loop = daemon->fleet ? loop_new(reload, daemon, error) : NULL;
	if (!daemon->loop)
		return -EINVAL;
	daemon->fleet->pretends = daemon->dry_run;
	daemon->idle = nodes_with_cpus(daemon->fleet->site.topology) < 2;
	if (!daemon->idle && privilege_require(NEEDED_TO_WATCH, error) < 0)
		return -EPERM;
	if (listen_for_clients(daemon, error) < 0 ||
	    (!daemon->idle && start_working(daemon, error) < 0))
		return -EIO;
	describe_host(daemon);
	return sample(daemon, error);
}

static bool has_placed_any(const struct placer *daemon)
{
	for (size_t i = 0; i < daemon->fleet->count; i++) {
		const struct guest *guest = daemon->fleet->guests[i];

		if (guest->acted_ns || guest->state.acting ||
		    (guest->facts && guest->facts->record.present))
			return true;
	}
	return false;
}

int daemon_run(const char *config_path, const char *root, bool dry_run, struct error *error)
{
	struct placer daemon = { .config_path = config_path, .dry_run = dry_run };
	int result = start(&daemon, root, error) ?: loop_run(daemon.loop, error);
	bool restores = result == 0 && !dry_run &&
			(hypervisor_is_connected(daemon.hypervisor) || has_placed_any(&daemon));

	if (daemon.acting)
		log_info("waiting for %u moves to end", daemon.acting);
	hypervisor_silence();
	workers_free(daemon.workers);
	hypervisor_free(daemon.hypervisor);
	if (restores && act_restore_all(&daemon.fleet->site, daemon.config->uri, error) < 0)
		result = error_prefix(error, EIO, "placements remain");
	if (daemon.timer)
		event_free(daemon.timer);
	metrics_free(daemon.metrics);
	control_free(daemon.control);
	loop_free(daemon.loop);
	inventory_free(daemon.fleet);
	config_free(daemon.config);
	return result;
}

// SPDX-License-Identifier: BSD-2-Clause
#include "observe/inventory.h"

#include "observe/calibration.h"
#include "decide/plan.h"
#include "decide/policy.h"
#include "decide/placement.h"

#include <string.h>

/* What is left of a counter's sum after each sample. */
#define COUNTER_DECAY 0.8

struct port_rate {
	uint64_t packets;
	double pps;
	uint64_t samples;
};

struct inventory *inventory_new(const struct config *config, const char *root, struct error *error)
{
	CLEANUP(inventory_free)
	struct inventory *inventory = error_calloc(sizeof(*inventory), error);
	struct topology *topology = inventory ? topology_read(root, error) : NULL;

	if (!topology)
		return NULL;

	int calibrated = calibration_apply(config->calibration, topology, error);

	inventory->calibrated = calibrated > 0;
	inventory->host = (struct host){ root, .topology = topology };
	if (calibrated < 0 || inventory_configure(inventory, config, error) < 0)
		return NULL;
	return TAKE(inventory);
}

static void close_counters(struct guest *guest)
{
	counters_close(TAKE(guest->seen.counters));
	guest->seen.counters_tried = false;
	guest->state.counters = (struct accesses){ 0 };
}

int inventory_configure(struct inventory *inventory, const struct config *config,
			struct error *error)
{
	struct event_pair given = { config->local_event, config->remote_event };
	struct counter_kind kind = { 0 };
	struct error why = { "turned off" };

	if (config_check_machine(config, inventory->host.topology, error) < 0)
		return -EINVAL;

	bool found = config->counters && counter_kind_find(given, &kind, &why) == 0;

	if (config->counters && given.local && !found)
		return error_set(error, EINVAL, "local_event and remote_event: %s", why.text);
	for (size_t i = 0; i < inventory->count; i++)
		close_counters(inventory->guests[i]);
	inventory->has_counters = found;
	inventory->counter_kind = kind;
	inventory->no_counters = why;
	inventory->config = config;
	inventory->snapshot.limits = &config->limits;
	host_configure(&inventory->host, config);
	return 0;
}

static void guest_free(struct guest *guest)
{
	domain_info_free(guest->info);
	counters_close(guest->seen.counters);
	free(guest->seen.cpu_usage);
	free(guest->seen.rates);
	free(guest);
}

void inventory_free(struct inventory *inventory)
{
	if (!inventory)
		return;
	for (size_t i = 0; i < inventory->count; i++)
		guest_free(inventory->guests[i]);
	network_clear(&inventory->network);
	free(inventory->guests);
	free(inventory->snapshot.guests);
	free((void *)inventory->host.topology);
	free(inventory);
}

const char *guest_name(const struct guest *guest)
{
	return guest->info ? guest->name : guest->uuid;
}

struct guest *inventory_find(const struct inventory *inventory, const char *key)
{
	struct guest *named = NULL;

	for (size_t i = 0; i < inventory->count; i++) {
		if (strcasecmp(inventory->guests[i]->uuid, key) == 0)
			return inventory->guests[i];
		if (strcmp(guest_name(inventory->guests[i]), key) == 0)
			named = inventory->guests[i];
	}
	return named;
}

struct guest *inventory_add(struct inventory *inventory, const char *uuid)
{
	struct guest *guest = inventory_find(inventory, uuid);

	if (guest && strcmp(guest->uuid, uuid) == 0)
		return guest;

	CLEANUP(free) struct guest *fresh = calloc(1, sizeof(*fresh));

	if (!fresh || !array_append(&inventory->guests, &inventory->count, sizeof(struct guest *)))
		return NULL;
	snprintf(fresh->uuid, sizeof(fresh->uuid), "%s", uuid);
	fresh->state.skip = SKIP_STARTING;
	fresh->decision.guest = &fresh->state;
	return inventory->guests[inventory->count - 1] = TAKE(fresh);
}

void inventory_remove(struct inventory *inventory, struct guest *guest)
{
	size_t kept = 0;

	for (size_t i = 0; i < inventory->count; i++) {
		if (inventory->guests[i] != guest)
			inventory->guests[kept++] = inventory->guests[i];
	}
	inventory->count = kept;
	guest_free(guest);
}

static bool same_ports(const struct definition *a, const struct definition *b)
{
	for (size_t i = 0; a->port_count == b->port_count && i < a->port_count; i++) {
		if (strcmp(a->ports[i].link, b->ports[i].link) != 0 ||
		    strcmp(a->ports[i].pci, b->ports[i].pci) != 0)
			return false;
	}
	return a->port_count == b->port_count;
}

static int compare_guests(const void *a, const void *b)
{
	return strverscmp(guest_name(*(struct guest *const *)a),
			  guest_name(*(struct guest *const *)b));
}

static bool is_managed(const struct inventory *inventory, const struct domain_info *info)
{
	const struct override *override = config_guest(inventory->config, info->definition.name);

	return !override || override->manage;
}

/* Only libvirt keeps names apart. */
static void set_name(const struct inventory *inventory, struct guest *guest)
{
	const struct domain_info *info = guest->info;
	bool taken = false;

	for (size_t i = 0; i < inventory->count; i++) {
		taken |= inventory->guests[i] != guest &&
			 strcmp(inventory->guests[i]->name, info->definition.name) == 0;
	}
	if (taken && strcmp(guest->uuid, info->process.text) == 0)
		snprintf(guest->name, sizeof(guest->name), "%s/%d", info->definition.name,
			 info->pid);
	else
		snprintf(guest->name, sizeof(guest->name), "%s", info->definition.name);
}

void inventory_set_info(struct inventory *inventory, struct guest *guest, struct domain_info *info)
{
	CLEANUP(domain_info_free) struct domain_info *old = guest->info;
	bool restarted = !old || old->pid != info->pid;

	guest->info = info;
	guest->seen.process_gone = guest->unreadable = false;
	guest->timers.checked_with = (struct cpuset){ 0 };
	if (restarted) {
		set_name(inventory, guest);
		guest->timers.memory_refused_until_ns = 0;
		guest->state = (struct guest_state){ .skip = SKIP_STARTING,
						     .acting = guest->state.acting,
						     .moving_memory = guest->state.moving_memory,
						     .reserved = guest->state.reserved };
		guest->decision = (struct decision){ .guest = &guest->state };
		guest->seen.samples = guest->timers.failures = 0;
		qsort(inventory->guests, inventory->count, sizeof(*inventory->guests),
		      compare_guests);
	}
	if (restarted || !same_ports(&old->definition, &info->definition))
		free(TAKE(guest->seen.rates));
	if (!guest->seen.cpu_usage ||
	    !cpu_usage_watches(guest->seen.cpu_usage, info->pid, &info->threads)) {
		free(guest->seen.cpu_usage);
		guest->seen.cpu_usage = info->pid ? cpu_usage_new(info->pid, &info->threads) : NULL;
		guest->seen.samples = 0;
		close_counters(guest);
	}
	/* What was counted on other nodes says nothing of these. */
	if (old && old->placement.nodes != info->placement.nodes)
		close_counters(guest);
}

static void describe(const struct inventory *inventory, struct guest *guest)
{
	const struct domain_info *info = guest->info;
	const struct definition *definition = &info->definition;
	struct guest_state *state = &guest->state;

	state->skip = guest->unreadable ? SKIP_UNREADABLE : info->skip;
	if (!state->skip && !is_managed(inventory, info))
		state->skip = SKIP_OPTED_OUT;
	if (!state->skip && !info->pid)
		state->skip = SKIP_STARTING;
	state->vcpus = definition->vcpus;
	state->cells = definition->cell_count;
	host_set_range(&inventory->host, &definition->range, state);
	state->pool =
		definition->huge_pages ? load_pool(&inventory->load, definition->page_bytes) : 0;
	state->memory_bytes = definition->memory_bytes;
	state->memory_fixed = definition->memory_fixed && info->pid;
	memcpy(state->resident_bytes, info->resident_bytes, sizeof(state->resident_bytes));
	if (!inventory->dry_run) {
		state->placement = info->placement;
		state->bound_by_us = info->binding == OWNER_US;
	}
	state->bound = info->bound;
	if (inventory->dry_run && info->binding != OWNER_OTHER)
		state->bound = state->bound_by_us ? state->placement.nodes : 0;
}

static void sample_cpu(const struct host *host, struct guest *guest, double seconds)
{
	struct observation *seen = &guest->seen;
	const struct cpu_use *use = seen->cpu_usage ? cpu_usage_read(seen->cpu_usage, host) : NULL;

	seen->process_gone = guest->info->pid && !use;
	if (!use)
		return;
	cpu_use_apply(use, host, seconds, seen->samples, &guest->state);
	policy_smooth(&seen->vcpu_cores, use->seconds / seconds * use->vcpu_share, seen->samples);
	seen->samples++;
}

static unsigned int count_vfs(const struct inventory *inventory, const char *pf)
{
	unsigned int count = 0;

	for (size_t i = 0; i < inventory->count; i++) {
		const struct domain_info *info = inventory->guests[i]->info;

		for (size_t at = 0; info && info->pid && at < info->definition.port_count; at++)
			count += strcmp(info->definition.ports[at].pf, pf) == 0;
	}
	return count;
}

static void sample_port(const struct inventory *inventory, const struct port *port,
			struct port_rate *rate, double seconds)
{
	const struct network *network = &inventory->network;
	const struct links *links = &network->links;
	const struct link *link = links_by_name(links, port->link);
	const struct link *pf = link ? NULL : links_by_name(links, port->pf);
	uint64_t packets = link ? link->packets : 0;

	if (pf && network->states[pf - links->items].port_packets) {
		rate->pps = vf_uncounted_pps(network, inventory->host.root, pf) /
			    MAX(count_vfs(inventory, port->pf), 1);
		return;
	}
	if (pf && port->vf >= 0 && (size_t)port->vf < pf->vf_count)
		packets = pf->vf_packets[port->vf];
	if (packets >= rate->packets)
		policy_smooth(&rate->pps, (packets - rate->packets) / seconds, rate->samples);
	rate->packets = packets;
	rate->samples++;
}

static void add_nic(const struct topology *topology, struct guest *guest, struct uplink nic)
{
	struct uplink *sum = uplinks_get(&guest->seen.nics, nic.name);
	int node = topology_index_of_id(topology, nic.node);

	if (sum) {
		sum->node = nic.node;
		sum->share += nic.share;
	}
	if (node < 0)
		return;
	node = placement_nearest_with_cpus(topology, node);
	guest->seen.nic_shares[node] += nic.share;
	guest->state.nic_pps[node] += nic.share * guest->state.pps;
}

static void sample_traffic(const struct inventory *inventory, struct guest *guest, double seconds)
{
	const struct definition *definition = &guest->info->definition;
	const struct override *override = config_guest(inventory->config, definition->name);
	const struct network *network = &inventory->network;
	struct observation *seen = &guest->seen;
	struct guest_state *state = &guest->state;

	seen->rates = seen->rates ?: calloc(definition->port_count + 1, sizeof(*seen->rates));
	state->pps = seen->nics.count = 0;
	memset(state->nic_pps, 0, sizeof(state->nic_pps));
	memset(seen->nic_shares, 0, sizeof(seen->nic_shares));
	for (size_t i = 0; seen->rates && i < definition->port_count; i++) {
		sample_port(inventory, &definition->ports[i], &seen->rates[i], seconds);
		state->pps += seen->rates[i].pps;
	}
	for (size_t i = 0; seen->rates && i < definition->port_count; i++) {
		struct uplinks found =
			uplinks_find(network, inventory->config, override, &definition->ports[i]);
		double weight = state->pps > 0 ? seen->rates[i].pps / state->pps
					       : 1.0 / definition->port_count;

		ARRAY_FOREACH(nic, found.items, found.count) {
			nic->share *= weight;
			add_nic(inventory->host.topology, guest, *nic);
		}
	}
}

/* Counters are a scarce thing, which a guest may want for itself: only busy guests get ours. */
static void sample_accesses(const struct inventory *inventory, struct guest *guest)
{
	struct guest_state *state = &guest->state;
	bool watched = !state->skip && (state->placement.nodes ||
					placement_is_busy(&inventory->config->limits, state));

	state->faults = policy_split(&inventory->snapshot, state, guest->info->faults);
	if (!watched || !inventory->has_counters) {
		close_counters(guest);
	} else if (guest->seen.counters) {
		struct accesses recent = counters_read(guest->seen.counters);

		state->counters.local = state->counters.local * COUNTER_DECAY + recent.local;
		state->counters.remote = state->counters.remote * COUNTER_DECAY + recent.remote;
	} else if (!guest->seen.counters_tried) {
		guest->seen.counters =
			counters_open(inventory->counter_kind, &guest->info->threads);
		guest->seen.counters_tried = true;
	}
}

static void find_usable_cpus(struct inventory *inventory)
{
	bool all = inventory->config->avoid_pinned == AVOID_ALL;

	host_configure(&inventory->host, inventory->config);
	for (size_t i = 0; i < inventory->count; i++) {
		const struct domain_info *info = inventory->guests[i]->info;

		if (info)
			cpuset_subtract(&inventory->host.usable,
					all ? &info->claimed : &info->claimed_narrow);
	}
}

int inventory_sample(struct inventory *inventory, uint64_t now_ns, struct error *error)
{
	double seconds = MAX(now_ns - inventory->sampled_ns, 1000000) / 1e9;
	struct guest_state *states =
		reallocarray(inventory->snapshot.guests, inventory->count + 1, sizeof(*states));

	if (!states)
		return error_no_memory(error);
	inventory->snapshot.guests = states;
	inventory->snapshot.guest_count = 0;
	if (network_sample(&inventory->network, inventory->host.root, seconds, error) < 0)
		return -EIO;
	inventory->sampled_ns = now_ns;
	find_usable_cpus(inventory);
	load_sample(&inventory->load, &inventory->host, &inventory->snapshot);
	for (size_t i = 0; i < inventory->count; i++) {
		struct guest *guest = inventory->guests[i];

		if (guest->info) {
			describe(inventory, guest);
			sample_cpu(&inventory->host, guest, seconds);
			sample_traffic(inventory, guest, seconds);
			sample_accesses(inventory, guest);
		}
		guest->state.memory_refused = now_ns < guest->timers.memory_refused_until_ns;
		guest->state.backing_off =
			now_ns < guest->timers.backoff_until_ns || guest->seen.process_gone;
		states[inventory->snapshot.guest_count++] = guest->state;
	}
	return 0;
}

struct placement inventory_plan_start(const struct inventory *inventory, const struct guest *guest,
				      bool beside_nic_only)
{
	struct guest_state state = guest->state;

	state.memory_fixed = false;
	memcpy(state.nic_pps, guest->seen.nic_shares, sizeof(state.nic_pps));
	return plan_start(&inventory->snapshot, &state, beside_nic_only);
}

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
	unsigned int samples;
};

struct inventory *inventory_new(const struct config *config, const char *root, struct error *error)
{
	CLEANUP(free) struct topology *topology = topology_read(root, error);

	if (!topology)
		return NULL;

	CLEANUP(inventory_free) struct inventory *fleet = calloc(1, sizeof(*fleet));

	if (!fleet) {
		error_format(error, "out of memory");
		return NULL;
	}

	int calibrated = calibration_apply(config->calibration, topology, error);

	fleet->calibrated = calibrated > 0;
	fleet->site = (struct site){ root, TAKE(topology), .shared = { { 0 } } };
	return calibrated < 0 || inventory_configure(fleet, config, error) < 0 ? NULL : TAKE(fleet);
}

static void close_counters(struct guest *guest)
{
	counters_close(TAKE(guest->counters));
	guest->counters_tried = false;
	guest->state.counters = (struct accesses){ 0 };
}

int inventory_configure(struct inventory *fleet, const struct config *config, struct error *error)
{
	struct event_pair given = { config->local_event, config->remote_event };
	struct counter_kind *kind = NULL;
	struct error why = { "turned off" };

	if (config_check_machine(config, fleet->site.topology, error) < 0)
		return -EINVAL;
	if (config->counters)
		kind = counter_kind_find(given, &why);
	if (config->counters && given.local && !kind)
		return error_set(error, EINVAL, "local_event and remote_event: %s", why.text);
	for (size_t i = 0; i < fleet->count; i++)
		close_counters(fleet->guests[i]);
	free(fleet->counter_kind);
	fleet->counter_kind = kind;
	fleet->no_counters = why;
	fleet->config = config;
	fleet->site.shared =
		load_shared_cpus(fleet->site.root, fleet->site.topology, &config->cpus);
	return 0;
}

static void guest_free(struct guest *guest)
{
	domain_info_free(guest->facts);
	counters_close(guest->counters);
	free(guest->meter);
	free(guest->rates);
	free(guest);
}

void inventory_free(struct inventory *fleet)
{
	if (!fleet)
		return;
	for (size_t i = 0; i < fleet->count; i++)
		guest_free(fleet->guests[i]);
	network_clear(&fleet->network);
	free(fleet->guests);
	free(fleet->snapshot.guests);
	free(fleet->counter_kind);
	free((void *)fleet->site.topology);
	free(fleet);
}

const char *guest_name(const struct guest *guest)
{
	return guest->facts ? guest->facts->definition.name : guest->uuid;
}

struct guest *inventory_find(const struct inventory *fleet, const char *key)
{
	struct guest *named = NULL;

	for (size_t i = 0; i < fleet->count; i++) {
		if (strcasecmp(fleet->guests[i]->uuid, key) == 0)
			return fleet->guests[i];
		if (strcmp(guest_name(fleet->guests[i]), key) == 0)
			named = fleet->guests[i];
	}
	return named;
}

struct guest *inventory_add(struct inventory *fleet, const char *uuid)
{
	struct guest *guest = inventory_find(fleet, uuid);

	if (guest && strcmp(guest->uuid, uuid) == 0)
		return guest;

	struct guest **guests = reallocarray(fleet->guests, fleet->count + 1, sizeof(*guests));

	if (!guests)
		return NULL;
	fleet->guests = guests;
	guest = calloc(1, sizeof(*guest));
	if (!guest)
		return NULL;
	snprintf(guest->uuid, sizeof(guest->uuid), "%s", uuid);
	guest->state.hold = HOLD_STARTING;
	guest->verdict.nic_node = -1;
	return guests[fleet->count++] = guest;
}

void inventory_remove(struct inventory *fleet, struct guest *guest)
{
	size_t kept = 0;

	for (size_t i = 0; i < fleet->count; i++) {
		if (fleet->guests[i] != guest)
			fleet->guests[kept++] = fleet->guests[i];
	}
	fleet->count = kept;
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

static bool is_managed(const struct inventory *fleet, const struct domain_info *facts)
{
	const struct guest_config *override = config_guest(fleet->config, facts->definition.name);

	return !override || override->manage;
}

void inventory_set_facts(struct inventory *fleet, struct guest *guest, struct domain_info *facts)
{
	CLEANUP(domain_info_free) struct domain_info *old = guest->facts;
	bool restarted = !old || old->pid != facts->pid;

	if (facts->unpinnable && !is_managed(fleet, facts))
		facts->hold = HOLD_OPTED_OUT;
	guest->facts = facts;
	guest->process_gone = guest->unreadable = false;
	guest->layout_checked = (struct cpuset){ 0 };
	if (restarted) {
		guest->state = (struct guest_state){ .hold = HOLD_STARTING,
						     .acting = guest->state.acting,
						     .reserved = guest->state.reserved };
		guest->verdict = (struct verdict){ .nic_node = -1 };
		guest->samples = guest->failures = 0;
		guest->pretended_seat.nodes = guest->pretended_bound = 0;
		qsort(fleet->guests, fleet->count, sizeof(*fleet->guests), compare_guests);
	}
	if (restarted || !same_ports(&old->definition, &facts->definition))
		free(TAKE(guest->rates));
	if (!guest->meter || !cpu_usage_watches(guest->meter, facts->pid, &facts->threads)) {
		free(guest->meter);
		guest->meter = facts->pid ? cpu_usage_new(facts->pid, &facts->threads) : NULL;
		guest->samples = 0;
		close_counters(guest);
	}
	/* What was counted on other nodes says nothing of these. */
	if (old && old->seat.nodes != facts->seat.nodes)
		close_counters(guest);
}

static void describe(const struct inventory *fleet, struct guest *guest)
{
	const struct domain_info *facts = guest->facts;
	const struct definition *definition = &facts->definition;
	struct guest_state *state = &guest->state;

	state->hold = guest->unreadable ? HOLD_UNREADABLE : facts->hold;
	if (!state->hold && !is_managed(fleet, facts))
		state->hold = HOLD_OPTED_OUT;
	if (!state->hold && !facts->pid)
		state->hold = HOLD_STARTING;
	state->vcpus = definition->vcpus;
	state->cells = definition->cell_count;
	state->pool = definition->huge_pages ? load_pool(&fleet->load, definition->page_bytes) : 0;
	state->memory_bytes = definition->memory_bytes;
	state->memory_fixed = definition->memory_fixed && facts->pid;
	state->seat = fleet->pretends ? guest->pretended_seat : facts->seat;
	state->bound_by_us = fleet->pretends ? guest->pretended_bound : facts->binding == OWNER_US;
	state->bound = fleet->pretends && facts->binding != OWNER_OTHER ? guest->pretended_bound
									: facts->bound;
	memcpy(state->resident_bytes, facts->resident_bytes, sizeof(state->resident_bytes));
}

/* The first true sample is taken as it is, so that a fresh start never sees an idle host. */
static void fold(double *average, double sample, unsigned int samples)
{
	if (samples == 1)
		*average = sample;
	if (samples >= 1)
		policy_smooth(average, sample);
}

static void sample_cpu(const struct inventory *fleet, struct guest *guest, double seconds)
{
	const struct topology *topology = fleet->site.topology;
	const struct cpu_use *use =
		guest->meter ? cpu_usage_read(guest->meter, topology, &fleet->usable) : NULL;

	guest->process_gone = guest->facts->pid && !use;
	if (!use)
		return;

	double cores = use->seconds / seconds;

	fold(&guest->state.total_cores, cores, guest->samples);
	fold(&guest->vcpu_cores, cores * use->vcpu_share, guest->samples);
	for (int node = 0; node < topology->node_count; node++)
		fold(&guest->state.cores[node], cores * use->shares[node], guest->samples);
	guest->samples += guest->samples < 2;
}

static void sample_port(const struct links *links, const struct port *port, struct port_rate *rate,
			double seconds)
{
	const struct link *link = links_by_name(links, port->link);
	const struct link *pf = link ? NULL : links_by_name(links, port->pf);
	uint64_t packets = link ? link->packets : 0;

	if (pf && port->vf >= 0 && (size_t)port->vf < pf->vf_count)
		packets = pf->vf_packets[port->vf];
	if (packets >= rate->packets)
		fold(&rate->pps, (packets - rate->packets) / seconds, rate->samples);
	rate->packets = packets;
	rate->samples += rate->samples < 2;
}

static void add_nic(struct uplinks *nics, struct uplink nic)
{
	for (int i = 0; i < nics->count; i++) {
		if (strcmp(nics->items[i].name, nic.name) == 0) {
			nics->items[i].share += nic.share;
			return;
		}
	}
	if (nics->count < UPLINKS_MAX)
		nics->items[nics->count++] = nic;
}

static void sample_traffic(const struct inventory *fleet, struct guest *guest, double seconds)
{
	const struct topology *topology = fleet->site.topology;
	const struct definition *definition = &guest->facts->definition;
	const struct guest_config *override = config_guest(fleet->config, definition->name);
	struct guest_state *state = &guest->state;

	guest->rates = guest->rates ?: calloc(definition->port_count + 1, sizeof(*guest->rates));
	state->pps = guest->nics.count = 0;
	memset(state->nic_pps, 0, sizeof(state->nic_pps));
	memset(guest->nic_shares, 0, sizeof(guest->nic_shares));
	for (size_t i = 0; guest->rates && i < definition->port_count; i++) {
		sample_port(&fleet->network.links, &definition->ports[i], &guest->rates[i],
			    seconds);
		state->pps += guest->rates[i].pps;
	}
	for (size_t i = 0; guest->rates && i < definition->port_count; i++) {
		struct uplinks found = uplinks_find(&fleet->network, fleet->config, override,
						    &definition->ports[i]);
		double weight = state->pps > 0 ? guest->rates[i].pps / state->pps
					       : 1.0 / definition->port_count;

		for (struct uplink *nic = found.items; nic < found.items + found.count; nic++) {
			int node = topology_index_of_id(topology, nic->node);

			nic->share *= weight;
			add_nic(&guest->nics, *nic);
			if (node < 0)
				continue;
			node = placement_nearest_with_cpus(topology, node);
			guest->nic_shares[node] += nic->share;
			state->nic_pps[node] += nic->share * state->pps;
		}
	}
}

/* Counters are a scarce thing, which a guest may want for itself: only busy guests get ours. */
static void sample_accesses(const struct inventory *fleet, struct guest *guest)
{
	struct guest_state *state = &guest->state;
	nodemask here = policy_running_on(&fleet->snapshot, state);
	bool watched =
		!state->hold && (state->seat.nodes || plan_is_busy(&fleet->config->limits, state));

	state->faults.local = nodes_sum(guest->facts->faults, here);
	state->faults.remote =
		here ? nodes_sum(guest->facts->faults, nodes_all(&fleet->snapshot) & ~here) : 0;
	if (!watched || !fleet->counter_kind) {
		close_counters(guest);
	} else if (guest->counters) {
		struct accesses recent = counters_read(guest->counters);

		state->counters.local = state->counters.local * COUNTER_DECAY + recent.local;
		state->counters.remote = state->counters.remote * COUNTER_DECAY + recent.remote;
	} else if (!guest->counters_tried) {
		guest->counters = counters_open(fleet->counter_kind, &guest->facts->threads);
		guest->counters_tried = true;
	}
}

static void find_usable_cpus(struct inventory *fleet)
{
	fleet->site.shared =
		load_shared_cpus(fleet->site.root, fleet->site.topology, &fleet->config->cpus);
	fleet->usable = fleet->site.shared;
	for (size_t i = 0; i < fleet->count; i++) {
		const struct domain_info *facts = fleet->guests[i]->facts;

		if (facts)
			cpuset_subtract(&fleet->usable, fleet->config->avoid_pinned == AVOID_ALL
								? &facts->claimed
								: &facts->claimed_narrow);
	}
}

int inventory_sample(struct inventory *fleet, uint64_t now_ns, struct error *error)
{
	double seconds = MAX(now_ns - fleet->sampled_ns, 1000000) / 1e9;
	struct guest_state *states =
		reallocarray(fleet->snapshot.guests, fleet->count + 1, sizeof(*states));

	if (!states)
		return error_no_memory(error);
	fleet->snapshot.guests = states;
	fleet->snapshot.guest_count = 0;
	if (network_sample(&fleet->network, fleet->site.root, seconds, error) < 0)
		return -EIO;
	fleet->sampled_ns = now_ns;
	find_usable_cpus(fleet);
	load_sample(&fleet->load, fleet->site.root, fleet->site.topology, &fleet->usable,
		    &fleet->snapshot);
	for (size_t i = 0; i < fleet->count; i++) {
		struct guest *guest = fleet->guests[i];

		if (guest->facts) {
			describe(fleet, guest);
			sample_cpu(fleet, guest, seconds);
			sample_traffic(fleet, guest, seconds);
			sample_accesses(fleet, guest);
		}
		guest->state.resting = now_ns < guest->rest_until_ns || guest->process_gone;
		states[fleet->snapshot.guest_count++] = guest->state;
	}
	return 0;
}

struct seat inventory_seat_for_start(const struct inventory *fleet, const struct guest *guest,
				     bool beside_nic_only)
{
	struct guest_state state = guest->state;

	state.memory_fixed = false;
	memcpy(state.nic_pps, guest->nic_shares, sizeof(state.nic_pps));
	return plan_start(&fleet->config->limits, &fleet->snapshot, &state, beside_nic_only);
}

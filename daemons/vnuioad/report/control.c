// SPDX-License-Identifier: BSD-2-Clause
/* The answers to `status` and `explain`. */
#include "daemon.h"

#include "decide/node_usage.h"
#include "decide/policy.h"
#include "common/text.h"
#include "common/config/units.h"
#include "common/virt/sysfs.h"

#include <math.h>

struct judgement report_judgement(const struct placer *daemon, const struct guest *guest)
{
	return (struct judgement){ &daemon->config->limits, &daemon->fleet->snapshot, &guest->state,
				   &guest->verdict };
}

static json_t *number(double value)
{
	return isfinite(value) ? json_real(round(value * 1000) / 1000) : json_null();
}

static json_t *by_node(const struct snapshot *snapshot, const double *values, bool whole)
{
	json_t *object = json_object();
	char id[16];

	for (int node = 0; node < snapshot->node_count; node++) {
		snprintf(id, sizeof(id), "%d", snapshot->nodes[node].id);
		json_object_set_new(object, id,
				    whole ? json_integer(llround(values[node]))
					  : number(values[node]));
	}
	return object;
}

static json_t *nic_list(const struct uplinks *nics)
{
	json_t *list = json_array();

	for (const struct uplink *nic = nics->items; nic < nics->items + nics->count; nic++)
		json_array_append_new(
			list, json_pack("{s:o, s:o, s:o}", "name", json_text(nic->name), "node",
					nic->node < 0 ? json_null() : json_integer(nic->node),
					"share", number(nic->share)));
	return list;
}

static json_t *guest_json(const struct placer *daemon, const struct guest *guest)
{
	const struct snapshot *snapshot = &daemon->fleet->snapshot;
	const struct guest_state *state = &guest->state;
	struct judgement judgement = report_judgement(daemon, guest);
	struct affinities affinities = policy_affinities(judgement.limits, snapshot, state);
	struct accesses accesses;
	enum access_source source = policy_accesses(judgement.limits, snapshot, state, &accesses);
	json_t *object = json_pack(
		"{s:o, s:o, s:s, s:s, s:b}", "name", json_text(guest_name(guest)), "uuid",
		json_text(guest->uuid), "state", explain_state_name(&judgement), "summary",
		explain_briefly(&judgement).text, "left_alone", state->hold != HOLD_NONE);

	json_object_set_new(object, "pps", number(state->pps));
	json_object_set_new(object, "nics", nic_list(&guest->nics));
	json_object_set_new(object, "pps_by_node", by_node(snapshot, state->nic_pps, true));
	json_object_set_new(object, "nodes", explain_node_list(snapshot, state->seat.nodes));
	json_object_set_new(object, "running_on",
			    explain_node_list(snapshot, policy_running_on(snapshot, state)));
	json_object_set_new(object, "bound_nodes", explain_node_list(snapshot, state->bound));
	json_object_set_new(object, "reserved_nodes", explain_node_list(snapshot, state->reserved));
	json_object_set_new(object, "vcpus", json_integer(state->vcpus));
	json_object_set_new(object, "cells", json_integer(state->cells));
	json_object_set_new(object, "cores", number(state->total_cores));
	json_object_set_new(object, "cores_by_node", by_node(snapshot, state->cores, false));
	json_object_set_new(object, "vcpu_cores", number(guest->vcpu_cores));
	json_object_set_new(object, "memory_bytes", json_integer(state->memory_bytes));
	json_object_set_new(object, "huge_pages", json_boolean(state->pool));
	json_object_set_new(object, "memory_fixed", json_boolean(state->memory_fixed));
	json_object_set_new(object, "resident_bytes",
			    by_node(snapshot, state->resident_bytes, true));
	json_object_set_new(object, "access_source", json_string(explain_source_name(source)));
	json_object_set_new(
		object, "affinity",
		json_pack("{s:o, s:o, s:o}", "cpu_memory", number(affinities.cpu_memory), "cpu_nic",
			  number(affinities.cpu_nic), "nic_memory", number(affinities.nic_memory)));
	return object;
}

static json_t *node_json(const struct node_usage *ledger, int index)
{
	const struct snapshot *snapshot = ledger->snapshot;
	const struct node_state *node = &snapshot->nodes[index];
	double distances[NODES_MAX], huge = 0, huge_used = 0;

	for (int other = 0; other < snapshot->node_count; other++)
		distances[other] = node->distances[other];
	for (int pool = 1; pool < POOLS_MAX; pool++) {
		huge += node->capacity_bytes[pool];
		huge_used += node->used_bytes[pool];
	}
	return json_pack("{s:i, s:i, s:o, s:I, s:I, s:I, s:I, s:I, s:o}", "id", node->id,
			 "usable_cpus", node->cpus, "busy_cores", number(node->busy_cores),
			 "memory_bytes", (json_int_t)node->capacity_bytes[0], "used_bytes",
			 (json_int_t)node->used_bytes[0], "promised_bytes",
			 (json_int_t)ledger->bytes[index][0], "huge_bytes", (json_int_t)huge,
			 "huge_used_bytes", (json_int_t)huge_used, "distances",
			 by_node(snapshot, distances, true));
}

static enum access_source best_source(const struct inventory *fleet)
{
	if (fleet->counter_kind)
		return ACCESS_COUNTERS;
	return sysfs_number(0, "/proc/sys/kernel/numa_balancing") ? ACCESS_FAULTS : ACCESS_RESIDENT;
}

json_t *report_status(void *context, UNUSED const json_t *request, UNUSED struct error *error)
{
	const struct placer *daemon = context;
	const struct inventory *fleet = daemon->fleet;
	json_t *nodes = json_array(), *guests = json_array();
	struct node_usage ledger;

	node_usage_init(&ledger, &daemon->config->limits, &fleet->snapshot);
	for (int node = 0; node < fleet->snapshot.node_count; node++)
		json_array_append_new(nodes, node_json(&ledger, node));
	for (size_t i = 0; i < fleet->count; i++) {
		if (fleet->guests[i]->facts || fleet->guests[i]->unreadable)
			json_array_append_new(guests, guest_json(daemon, fleet->guests[i]));
	}
	return json_pack("{s:b, s:b, s:b, s:b, s:I, s:s, s:s, s:o, s:o, s:o}", "idle", daemon->idle,
			 "dry_run", daemon->dry_run, "paused", daemon->paused, "connected",
			 hypervisor_is_connected(daemon->hypervisor), "samples",
			 (json_int_t)daemon->samples, "distances",
			 fleet->calibrated ? "measured" : "firmware", "access_source",
			 explain_source_name(best_source(fleet)), "counters",
			 json_text(fleet->counter_kind ? counter_kind_name(fleet->counter_kind)
						       : fleet->no_counters.text),
			 "nodes", nodes, "guests", guests);
}

#define SAY(...) text_append(text, size, __VA_ARGS__)

static void say_nics(char *text, size_t size, const struct guest *guest)
{
	const struct definition *definition = guest->facts ? &guest->facts->definition : NULL;

	SAY("%s ", guest_name(guest));
	if (!guest->nics.count)
		SAY("has no physical NIC behind it");
	for (int i = 0; i < guest->nics.count; i++) {
		const struct uplink *nic = &guest->nics.items[i];

		SAY("%s %s on ", i ? ", and through" : "reaches the network through", nic->name);
		if (nic->node < 0)
			SAY("an unknown node");
		else
			SAY("node %d", nic->node);
	}
	SAY(".\n");
	for (size_t i = 0; definition && guest->state.pps == 0 && i < definition->port_count; i++) {
		if (*definition->ports[i].pci && !definition->ports[i].ignored)
			SAY("The host sees no packets on %s, which is passed through; some drivers count none.\n",
			    definition->ports[i].pci);
	}
}

static void say_circumstances(char *text, size_t size, const struct placer *daemon,
			      const struct guest *guest)
{
	uint64_t ago_s = (units_now_ns() - guest->acted_ns) / NS_PER_S;

	if (guest->state.reserved)
		SAY("Room is reserved for its start on %s.\n",
		    explain_nodes(&daemon->fleet->snapshot, guest->state.reserved).text);
	if (guest->acted_ns)
		SAY("The last action, %s ago, was to %s.\n", units_duration(ago_s * NS_PER_S).text,
		    guest->last_action);
	if (daemon->dry_run)
		SAY("This is a dry run: its moves are only pretended.\n");
	else if (daemon->paused)
		SAY("Nothing moves until \"vnuioad reload\", as \"vnuioad restore\" has paused the daemon.\n");
	else if (!hypervisor_is_connected(daemon->hypervisor))
		SAY("Nothing moves while libvirt cannot be reached.\n");
}

json_t *report_explain(void *context, const json_t *request, struct error *error)
{
	const struct placer *daemon = context;
	const char *name = json_get_text(request, "name");
	const struct guest *guest = inventory_find(daemon->fleet, name);
	struct text_suggestion suggestion = { .word = name };
	char text[8192] = "";

	if (daemon->idle)
		return json_string("This host has one NUMA node, so no guest is moved.\n");
	if (guest) {
		struct judgement judgement = report_judgement(daemon, guest);

		say_nics(text, sizeof(text), guest);
		text_append(text, sizeof(text), "%s", explain_fully(&judgement).text);
		say_circumstances(text, sizeof(text), daemon, guest);
		return json_text(text);
	}
	for (size_t i = 0; i < daemon->fleet->count; i++)
		text_suggest(&suggestion, guest_name(daemon->fleet->guests[i]));
	if (suggestion.best)
		error_format(error, "no running domain is called \"%.256s\"; did you mean \"%s\"?",
			     name, suggestion.best);
	else
		error_format(error, "no running domain is called \"%.256s\"", name);
	return NULL;
}

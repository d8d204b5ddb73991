// SPDX-License-Identifier: BSD-2-Clause
#include "report/status.h"

#include "daemon.h"
#include "decide/node_usage.h"
#include "decide/policy.h"
#include "observe/interrupts.h"
#include "common/sysfs.h"

#include <math.h>

static void print_share(FILE *out, const json_t *part, double whole)
{
	if (json_is_number(part) && whole > 0)
		fprintf(out, "%.0f%%", 100 * json_number_value(part) / whole);
	else
		fputc('-', out);
}

static void format_load(FILE *out, const json_t *cores, const json_t *node)
{
	print_share(out, cores, json_get_number(node, "usable_cpus"));
}

static void format_memory(FILE *out, const json_t *bytes, const json_t *node)
{
	print_share(out, bytes, json_get_number(node, "memory_bytes"));
}

static void format_huge(FILE *out, const json_t *bytes, const json_t *node)
{
	print_share(out, bytes, json_get_number(node, "huge_bytes"));
}

#define NODE(member) FIELD_FROM(struct node_state, member)

const struct field status_node_fields[] = {
	{ "id", NODE(id), .label = "node", .column = ">NODE" },
	{ "usable_cpus", "node_usable_cpus", "CPUs that guests may be placed on.", NODE(cpus),
	  .column = ">USABLE CPUS" },
	{ "usable_cores", "node_usable_cores", "Cores of those CPUs.", NODE(cores),
	  .column = ">CORES" },
	{ "pinned_cores", NODE(pinned_cores) },
	{ "busy_cores", "node_busy_cores", "Load on those CPUs.", NODE(busy_cores),
	  .column = ">LOAD", .format = format_load },
	{ "memory_bytes", "node_memory_bytes", "Memory, without huge pages.", .column = ">MEMORY",
	  .format = field_bytes },
	{ "used_bytes", "node_used_bytes", "Memory that is neither free nor reclaimable.",
	  .column = ">USED", .format = format_memory },
	{ "promised_bytes", "node_promised_bytes", "The same, with placed guests at their maximum.",
	  .column = ">PROMISED", .format = format_memory },
	{ "huge_bytes", .column = ">HUGE PAGES", .format = field_bytes },
	{ "huge_used_bytes", .column = ">USED", .format = format_huge },
	{},
};

static void format_ratio(FILE *out, const json_t *ratio, UNUSED const json_t *object)
{
	print_share(out, ratio, 1);
}

#define AFFINITY(member) FIELD_FROM(struct affinities, member), .format = format_ratio

static const struct field affinity_fields[] = {
	{ "cpu_memory", "guest_cpu_memory_affinity_ratio",
	  "Share of its memory accesses that are local.", AFFINITY(cpu_memory),
	  .column = ">CPU-MEM" },
	{ "cpu_nic", "guest_cpu_nic_affinity_ratio", "Closeness of its threads to its NICs.",
	  AFFINITY(cpu_nic), .column = ">CPU-NIC" },
	{ "nic_memory", "guest_nic_memory_affinity_ratio",
	  "Share of its memory on its NICs' nodes.", AFFINITY(nic_memory), .column = ">NIC-MEM" },
	{},
};

static void format_nics(FILE *out, const json_t *nics, UNUSED const json_t *guest)
{
	const json_t *nic;
	size_t i;

	json_array_foreach(nics, i, nic) {
		fprintf(out, "%s%s ", i ? ", " : "", json_get_text(nic, "name"));
		if (json_is_integer(json_object_get(nic, "node")))
			fprintf(out, "(%.0f)", json_get_number(nic, "node"));
		else
			fputs("(unknown)", out);
	}
	fputs(i ? "" : "-", out);
}

void status_format_nodes(FILE *out, const json_t *list, UNUSED const json_t *guest)
{
	struct cpuset ids = { 0 };

	for (size_t i = 0; i < json_array_size(list); i++)
		cpuset_add(&ids, json_integer_value(json_array_get(list, i)));
	fputs(cpuset_is_empty(&ids) ? "-" : cpuset_text(&ids).text, out);
}

static void format_cores(FILE *out, const json_t *cores, UNUSED const json_t *guest)
{
	fprintf(out, "%.2f", json_number_value(cores));
}

#define GUEST(member) FIELD_FROM(struct guest, member)

const struct field status_guest_fields[] = {
	{ "name", .label = "domain", .column = "GUEST" },
	{ "uuid", GUEST(uuid) },
	{ "pps", "guest_packets_per_second", "The guest's packet rate, both ways.",
	  GUEST(state.pps), .column = ">PACKETS/S" },
	{ "nics", .column = "NIC (NODE)", .format = format_nics },
	{ "nodes", .column = "PLACED", .format = status_format_nodes },
	{ "vcpus", GUEST(state.vcpus) },
	{ "cells", GUEST(state.cells) },
	{ "cores", "guest_cores", "CPU use of all its threads.", GUEST(state.total_cores),
	  .column = ">CORES", .format = format_cores },
	{ "waiting_cores", "guest_waiting_cores", "Its threads that wait for a CPU.",
	  GUEST(state.waiting_cores), .column = ">WAITING", .format = format_cores },
	{ "vcpu_cores", GUEST(seen.vcpu_cores) },
	{ "memory_fixed", GUEST(state.memory_fixed) },
	{ "affinity", .fields = affinity_fields, .column = ">CPU-MEM" },
	{ "access_source", .column = "ACCESSES BY" },
	{ "state", "guest_state", "1 for the state that the guest is in.", .label = "state" },
	{ "summary", .column = "STATE" },
	{},
};

static const struct field nic_fields[] = {
	{ "name", .label = "nic" },
	{ "interrupts", "nic_interrupts", .help = "Interrupt vectors that the NIC uses." },
	{ "remote_interrupts", "nic_remote_interrupts",
	  .help = "Those that are handled on another node." },
	{},
};

#define PLACER(member) FIELD_FROM(struct placer, member)

const struct field status_fields[] = {
	{ "idle", PLACER(idle) },
	{ "dry_run", PLACER(dry_run) },
	{ "paused", PLACER(paused) },
	{ "fault", "fault", "1 while vnuioad cannot sample the host or reach libvirt.",
	  .presence = true },
	{ "connected", "libvirt_connected",
	  .help = "1 while libvirt can be reached, or is not used." },
	{ "samples", "samples_total", "Samples taken, each with one decision.", PLACER(samples) },
	{ "sample_ns", "sample_seconds_total", "Time spent sampling.", PLACER(sample_ns),
	  .scale = 1e-9 },
	{ "decision_ns", "decision_seconds_total", "Time spent deciding.", PLACER(decision_ns),
	  .scale = 1e-9 },
	{ "actions", "actions_total", "Actions that succeeded.", .label = "action" },
	{ "action_failures", "action_failures_total", "Actions that failed.", .label = "action" },
	{ "nodes", .fields = status_node_fields },
	{ "nics", .fields = nic_fields },
	{ "guests", .fields = status_guest_fields },
	{},
};

static json_t *by_node(const struct snapshot *snapshot, const double *values, bool whole)
{
	json_t *object = json_object();
	char id[16];

	for (int node = 0; node < snapshot->node_count; node++) {
		snprintf(id, sizeof(id), "%d", snapshot->nodes[node].id);
		json_object_set_new(object, id,
				    whole ? json_integer(llround(values[node]))
					  : json_rounded(values[node]));
	}
	return object;
}

static json_t *nic_list(const struct uplinks *nics)
{
	json_t *list = json_array();

	ARRAY_FOREACH(nic, nics->items, nics->count)
		json_array_append_new(
			list, json_pack("{s:o, s:o, s:o}", "name", json_text(nic->name), "node",
					nic->node < 0 ? json_null() : json_integer(nic->node),
					"share", json_rounded(nic->share)));
	return list;
}

static json_t *range_json(const struct snapshot *snapshot, const struct guest_state *state)
{
	double cores[NODES_MAX];

	for (int node = 0; node < snapshot->node_count; node++)
		cores[node] = state->range_cores[node];
	return by_node(snapshot, cores, true);
}

static json_t *guest_json(const struct snapshot *snapshot, const struct guest *guest)
{
	const struct guest_state *state = &guest->state;
	struct affinities affinities = policy_affinities(snapshot, state);
	struct accesses accesses;
	enum access_source source = policy_accesses(snapshot, state, &accesses);
	json_t *object = json_pack("{s:o, s:s, s:s, s:b}", "name", json_text(guest_name(guest)),
				   "state", explain_state_name(&guest->decision), "summary",
				   explain_briefly(snapshot, &guest->decision).text, "left_alone",
				   state->skip != SKIP_NONE);

	json_object_set_new(object, "nics", nic_list(&guest->seen.nics));
	json_object_set_new(object, "pps_by_node", by_node(snapshot, state->nic_pps, true));
	json_object_set_new(object, "nodes", explain_node_list(snapshot, state->placement.nodes));
	json_object_set_new(object, "running_on",
			    explain_node_list(snapshot, policy_running_on(snapshot, state)));
	json_object_set_new(object, "bound_nodes", explain_node_list(snapshot, state->bound));
	json_object_set_new(object, "reserved_nodes", explain_node_list(snapshot, state->reserved));
	json_object_set_new(object, "cores_by_node", by_node(snapshot, state->cores, false));
	json_object_set_new(object, "memory_bytes", json_integer(state->memory_bytes));
	if (state->ranged)
		json_object_set_new(object, "range_cores", range_json(snapshot, state));
	json_object_set_new(object, "huge_pages", json_boolean(state->pool));
	json_object_set_new(object, "resident_bytes",
			    by_node(snapshot, state->resident_bytes, true));
	json_object_set_new(object, "access_source", json_string(explain_source_name(source)));
	json_object_set_new(object, "affinity",
			    fields_to_json(affinity_fields, &affinities, json_object()));
	return fields_to_json(status_guest_fields, guest, object);
}

static json_t *node_json(const struct node_usage *usage, int index)
{
	const struct snapshot *snapshot = usage->snapshot;
	const struct node_state *node = &snapshot->nodes[index];
	double distances[NODES_MAX], huge = 0, huge_used = 0;

	for (int other = 0; other < snapshot->node_count; other++)
		distances[other] = node->distances[other];
	for (int pool = 1; pool < POOLS_MAX; pool++) {
		huge += node->capacity_bytes[pool];
		huge_used += node->used_bytes[pool];
	}
	return fields_to_json(status_node_fields, node,
			      json_pack("{s:I, s:I, s:I, s:I, s:I, s:o, s:o, s:o}", "memory_bytes",
					(json_int_t)node->capacity_bytes[0], "used_bytes",
					(json_int_t)node->used_bytes[0], "promised_bytes",
					(json_int_t)usage->bytes[0][index], "huge_bytes",
					(json_int_t)huge, "huge_used_bytes", (json_int_t)huge_used,
					"distances", by_node(snapshot, distances, true), "socket",
					explain_node_list(snapshot, node->socket), "cache",
					explain_node_list(snapshot, node->cache)));
}

static void add_nic(const struct inventory *inventory, const struct uplink *nic, json_t *list)
{
	int node = topology_index_of_id(inventory->host.topology, nic->node);
	const json_t *known;
	size_t i;

	json_array_foreach(list, i, known) {
		if (strcmp(json_get_text(known, "name"), nic->name) == 0)
			return;
	}
	if (node < 0)
		return;

	struct interrupts found = interrupts_locate(&inventory->host, nic->name, node);

	json_array_append_new(
		list, json_pack("{s:o, s:i, s:i, s:i, s:o}", "name", json_text(nic->name), "node",
				nic->node, "interrupts", found.count, "remote_interrupts",
				found.remote, "remote_interrupt_nodes",
				explain_node_list(&inventory->snapshot, found.remote_nodes)));
}

/* Those that guests use, and whose node is known. */
static json_t *nics_json(const struct inventory *inventory)
{
	json_t *list = json_array();

	for (size_t i = 0; i < inventory->count; i++) {
		const struct uplinks *nics = &inventory->guests[i]->seen.nics;

		ARRAY_FOREACH(nic, nics->items, nics->count)
			add_nic(inventory, nic, list);
	}
	return list;
}

static enum access_source best_source(const struct inventory *inventory)
{
	if (inventory->has_counters)
		return ACCESS_COUNTERS;
	return sysfs_number(0, "/proc/sys/kernel/numa_balancing") ? ACCESS_FAULTS : ACCESS_RESIDENT;
}

static json_t *by_action(const uint64_t *counts)
{
	json_t *object = json_object();

	for (int action = ACTION_NONE + 1; action < ACTION_COUNT; action++)
		json_object_set_new(object, explain_action_name(action),
				    json_integer(counts[action]));
	return object;
}

json_t *status_report(void *context)
{
	const struct placer *placer = context;
	const struct inventory *inventory = placer->inventory;
	json_t *nodes = json_array(), *guests = json_array();
	struct node_usage usage;

	node_usage_init(&usage, &inventory->snapshot);
	for (int node = 0; node < inventory->snapshot.node_count; node++)
		json_array_append_new(nodes, node_json(&usage, node));
	for (size_t i = 0; i < inventory->count; i++) {
		if (inventory->guests[i]->info || inventory->guests[i]->unreadable)
			json_array_append_new(
				guests, guest_json(&inventory->snapshot, inventory->guests[i]));
	}
	return fields_to_json(
		status_fields, placer,
		json_pack("{s:b, s:s, s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:o}", "connected",
			  placer_is_connected(placer), "source",
			  placer->processes ? "processes" : "libvirt", "distances",
			  inventory->calibrated ? "measured" : "firmware", "access_source",
			  explain_source_name(best_source(inventory)), "counters",
			  json_text(inventory->has_counters ? inventory->counter_kind.name
							    : inventory->no_counters.text),
			  "actions", by_action(placer->actions), "action_failures",
			  by_action(placer->failures), "nodes", nodes, "nics", nics_json(inventory),
			  "guests", guests));
}

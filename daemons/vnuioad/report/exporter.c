// SPDX-License-Identifier: BSD-2-Clause
#include "daemon.h"

#include "decide/node_usage.h"
#include "decide/policy.h"

#include <math.h>

#define NAME(name) "vnfkit_vnuioad_" name

static void single(struct evbuffer *out, const char *name, const char *help, double value)
{
	metrics_family(out, name, help);
	metrics_sample(out, name, value, NULL);
}

static void by_action(struct evbuffer *out, const char *name, const char *help,
		      const uint64_t *counts)
{
	metrics_family(out, name, help);
	for (int action = ACTION_NONE + 1; action < ACTION_COUNT; action++)
		metrics_sample(out, name, counts[action], "action", explain_action_name(action),
			       NULL);
}

static void collect_nodes(const struct placer *daemon, struct evbuffer *out)
{
	static const char *const families[][2] = {
		{ NAME("node_usable_cpus"), "CPUs that guests may be placed on." },
		{ NAME("node_busy_cores"), "Load on those CPUs." },
		{ NAME("node_memory_bytes"), "Memory, without huge pages." },
		{ NAME("node_used_bytes"), "Memory that is neither free nor reclaimable." },
		{ NAME("node_promised_bytes"), "The same, with placed guests at their maximum." },
	};
	const struct snapshot *snapshot = &daemon->fleet->snapshot;
	struct node_usage ledger;
	char id[16];

	node_usage_init(&ledger, &daemon->config->limits, snapshot);
	for (size_t family = 0; family < ARRAY_SIZE(families); family++) {
		metrics_family(out, families[family][0], families[family][1]);
		for (int i = 0; i < snapshot->node_count; i++) {
			const struct node_state *node = &snapshot->nodes[i];
			double values[] = { node->cpus, node->busy_cores, node->capacity_bytes[0],
					    node->used_bytes[0], ledger.bytes[i][0] };

			snprintf(id, sizeof(id), "%d", node->id);
			metrics_sample(out, families[family][0], values[family], "node", id, NULL);
		}
	}
}

static void collect_guests(const struct placer *daemon, struct evbuffer *out)
{
	static const char *const families[][2] = {
		{ NAME("guest_packets_per_second"), "The guest's packet rate, both ways." },
		{ NAME("guest_cores"), "CPU use of all its threads." },
		{ NAME("guest_cpu_memory_affinity_ratio"),
		  "Share of its memory accesses that are local." },
		{ NAME("guest_cpu_nic_affinity_ratio"), "Closeness of its threads to its NICs." },
		{ NAME("guest_nic_memory_affinity_ratio"),
		  "Share of its memory on its NICs' nodes." },
	};
	const struct inventory *fleet = daemon->fleet;

	for (size_t family = 0; family < ARRAY_SIZE(families); family++) {
		metrics_family(out, families[family][0], families[family][1]);
		for (size_t i = 0; i < fleet->count; i++) {
			const struct guest_state *state = &fleet->guests[i]->state;
			struct affinities shares =
				policy_affinities(&daemon->config->limits, &fleet->snapshot, state);
			double values[] = { state->pps, state->total_cores, shares.cpu_memory,
					    shares.cpu_nic, shares.nic_memory };

			if (fleet->guests[i]->facts && !isnan(values[family]))
				metrics_sample(out, families[family][0], values[family], "domain",
					       guest_name(fleet->guests[i]), NULL);
		}
	}
	metrics_family(out, NAME("guest_state"), "1 for the state that the guest is in.");
	for (size_t i = 0; i < fleet->count; i++) {
		struct judgement judgement = report_judgement(daemon, fleet->guests[i]);

		if (fleet->guests[i]->facts)
			metrics_sample(out, NAME("guest_state"), 1, "domain",
				       guest_name(fleet->guests[i]), "state",
				       explain_state_name(&judgement), NULL);
	}
}

void exporter_collect(void *context, struct evbuffer *out)
{
	const struct placer *daemon = context;

	metrics_build_info(out, "vnuioad");
	single(out, NAME("libvirt_connected"), "1 while libvirt can be reached.",
	       hypervisor_is_connected(daemon->hypervisor));
	single(out, NAME("samples_total"), "Samples taken, each with one decision.",
	       daemon->samples);
	single(out, NAME("sample_seconds_total"), "Time spent sampling.", daemon->sample_ns / 1e9);
	single(out, NAME("decision_seconds_total"), "Time spent deciding.",
	       daemon->decision_ns / 1e9);
	by_action(out, NAME("actions_total"), "Actions that succeeded.", daemon->actions);
	by_action(out, NAME("action_failures_total"), "Actions that failed.", daemon->failures);
	collect_nodes(daemon, out);
	collect_guests(daemon, out);
}

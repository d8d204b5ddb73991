// SPDX-License-Identifier: BSD-2-Clause
#include "trial.h"

static void start_deciding(const struct snapshot *host, struct decision *decisions)
{
	for (size_t i = 0; i < host->guest_count; i++)
		decisions[i] = (struct decision){ .guest = &host->guests[i] };
}

/* The node of the NIC that carries most of a busy guest's packets, or -1. */
static int nic_node(const struct snapshot *host, const struct guest_state *guest)
{
	int best = 0;

	for (int node = 1; node < host->node_count; node++)
		best = guest->nic_pps[node] > guest->nic_pps[best] ? node : best;
	return guest->pps > host->limits->busy_pps ? best : -1;
}

/* A node's memory once the guests that are placed on it have brought all theirs. */
static double promised_bytes(const struct snapshot *host, int node)
{
	double bytes = host->nodes[node].used_bytes[0];

	ARRAY_FOREACH(guest, host->guests, host->guest_count) {
		if (guest->placement.nodes == NODE_BIT(node))
			bytes += guest->memory_bytes - guest->resident_bytes[node];
	}
	return bytes;
}

static void move(struct decision *decision, int node)
{
	decision->action = ACTION_MOVE;
	decision->target = (struct placement){ NODE_BIT(node), node };
}

/* Pages follow for one guest at a time, as far as the node can hold them. */
static void fetch_memory(const struct snapshot *host, struct decision *decisions)
{
	struct decision *busiest = NULL;

	ARRAY_FOREACH(decision, decisions, host->guest_count) {
		const struct guest_state *guest = decision->guest;
		const struct node_state *home = &host->nodes[guest->placement.home];
		double away = -guest->resident_bytes[guest->placement.home];

		if (guest->moving_memory)
			return;
		for (int node = 0; node < host->node_count; node++)
			away += guest->resident_bytes[node];
		if (guest->placement.nodes && !decision->action && away > 1 &&
		    home->used_bytes[0] + away <= home->capacity_bytes[0] &&
		    (!busiest || guest->pps > busiest->guest->pps))
			busiest = decision;
	}
	if (busiest) {
		busiest->action = ACTION_BIND;
		busiest->target = busiest->guest->placement;
	}
}

int trial_no_daemon(const struct snapshot *host, UNUSED uint64_t now_ns, struct decision *decisions)
{
	start_deciding(host, decisions);
	return 0;
}

/* Binds each busy guest to its NIC's node, once and for all. */
int trial_static(const struct snapshot *host, UNUSED uint64_t now_ns, struct decision *decisions)
{
	start_deciding(host, decisions);
	ARRAY_FOREACH(decision, decisions, host->guest_count) {
		if (!decision->guest->placement.nodes && nic_node(host, decision->guest) >= 0)
			move(decision, nic_node(host, decision->guest));
	}
	fetch_memory(host, decisions);
	return 0;
}

static bool fits_now(const struct snapshot *host, const struct guest_state *guest, int node)
{
	const struct node_state *state = &host->nodes[node];

	return state->busy_cores + guest->total_cores - guest->cores[node] <=
		       host->limits->cpu_limit * state->cpus &&
	       promised_bytes(host, node) + guest->memory_bytes - guest->resident_bytes[node] <=
		       host->limits->memory_limit * state->capacity_bytes[0];
}

/*
 * At each sample, the busiest guest that fits goes to its NIC's node, and the least busy one on an
 * overloaded node is let go.
 */
int trial_greedy(const struct snapshot *host, UNUSED uint64_t now_ns, struct decision *decisions)
{
	struct decision *comes = NULL, *goes = NULL;

	start_deciding(host, decisions);
	ARRAY_FOREACH(decision, decisions, host->guest_count) {
		const struct guest_state *guest = decision->guest;
		const struct node_state *home = &host->nodes[guest->placement.home];
		int node = nic_node(host, guest);

		if (guest->placement.nodes &&
		    (node < 0 || home->busy_cores > host->limits->cpu_overload * home->cpus) &&
		    (!goes || guest->pps < goes->guest->pps))
			goes = decision;
		else if (node >= 0 && guest->placement.nodes != NODE_BIT(node) &&
			 fits_now(host, guest, node) && (!comes || guest->pps > comes->guest->pps))
			comes = decision;
	}
	if (goes)
		goes->action = ACTION_RELEASE;
	if (comes)
		move(comes, nic_node(host, comes->guest));
	fetch_memory(host, decisions);
	return 0;
}

// SPDX-License-Identifier: BSD-2-Clause
#include "trial.h"

#include "common/config/units.h"

#include <math.h>

#define GIB 0x1p30
#define BURSTS_MAX 5

struct maker {
	struct scenario *scenario;
	unsigned short random[3];
	int nics[2], nic_count;
	double free_bytes[NODES_MAX];
	double cores[TRIAL_GUESTS_MAX]; /* between bursts */
	double size;			/* of a guest, relative to a node */
};

static double uniform(struct maker *maker, double low, double high)
{
	return low + (high - low) * erand48(maker->random);
}

static int below(struct maker *maker, int count)
{
	return (int)uniform(maker, 0, count);
}

static void change(struct maker *maker, int at_s, struct change what)
{
	struct scenario *scenario = maker->scenario;

	what.at_ns = at_s * NS_PER_S;
	if (!array_append(&scenario->changes, &scenario->change_count, sizeof(what)))
		abort();
	scenario->changes[scenario->change_count - 1] = what;
}

/* Sockets in a ring. The nodes of one may share an L3 cache, as with Intel's sub-NUMA clusters. */
static void make_sockets(struct maker *maker, int count)
{
	static const int shapes[][2] = { { 2, 1 }, { 2, 1 }, { 4, 1 }, { 1, 4 },
					 { 2, 2 }, { 2, 4 }, { 2, 4 }, { 4, 2 } };
	struct snapshot *host = &maker->scenario->machine;
	const int *shape = shapes[below(maker, ARRAY_SIZE(shapes))];
	int sockets = count ? 2 : shape[0], each = count ? count / 2 : shape[1];
	unsigned int cores = 8 << below(maker, 3), threads = 1 + below(maker, 2);
	bool shared_cache = below(maker, 2);

	host->node_count = sockets * each;
	for (int n = 0; n < host->node_count; n++) {
		struct node_state *node = &host->nodes[n];

		*node = (struct node_state){ n, cores * threads, cores,
					     .capacity_bytes = { 4 * GIB * cores } };
		node->socket = (NODE_BIT(each) - 1) << n / each * each;
		node->cache = shared_cache ? node->socket : NODE_BIT(n);
		for (int m = 0; m < host->node_count; m++) {
			int apart = abs(n / each - m / each), hops = MIN(apart, sockets - apart);

			node->distances[m] = hops ? 11 + 10 * hops : n == m ? 10 : 12;
		}
	}
}

static void make_nodes(struct maker *maker)
{
	const struct snapshot *host = &maker->scenario->machine;
	int count = host->node_count;

	for (int n = 0; n < count; n++) {
		double bytes = host->nodes[n].capacity_bytes[0];
		double other = uniform(maker, 0.02, 0.3) * bytes;

		maker->free_bytes[n] = 0.88 * bytes - other;
		change(maker, 0,
		       (struct change){ .kind = CHANGE_OTHER_MEMORY, .node = n, .value = other });
		change(maker, 0,
		       (struct change){ .kind = CHANGE_OTHER_CPU,
					.node = n,
					.value = uniform(maker, 0, 0.3) * host->nodes[n].cores });
	}
	maker->nic_count = 1 + below(maker, 2);
	for (int i = 0; i < maker->nic_count; i++)
		maker->nics[i] = below(maker, count);
}

static void make_traffic(struct maker *maker, size_t guest, int at_s)
{
	bool quiet = below(maker, 5) == 0, both = below(maker, 6) == 0;
	int used = below(maker, maker->nic_count);

	for (int nic = 0; nic < maker->nic_count; nic++) {
		double pps = quiet ? uniform(maker, 0, 100) : pow(10, uniform(maker, 2.7, 5.7));

		change(maker, at_s,
		       (struct change){ 0, CHANGE_TRAFFIC, guest, maker->nics[nic], nic,
					.value = nic == used || both ? round(pps) : 0 });
	}
}

static void set_cpu(struct maker *maker, size_t guest, int at_s, double cores)
{
	change(maker, at_s, (struct change){ .kind = CHANGE_CPU, .guest = guest, .value = cores });
}

/* In a burst one guest, a third of them or all keep most of their vCPUs busy. */
static void make_bursts(struct maker *maker)
{
	const struct scenario *scenario = maker->scenario;
	int count = below(maker, BURSTS_MAX + 1),
	    slot_s = (TRIAL_STEADY_S - TRIAL_BURSTS_S) / MAX(count, 1);

	for (int burst = 0; burst < count; burst++) {
		int length_s = 5 + below(maker, 100), kind = below(maker, 3);
		int start_s = TRIAL_BURSTS_S + burst * slot_s + below(maker, slot_s - length_s);
		size_t one = below(maker, scenario->guest_count);

		for (size_t i = 0; i < MIN(scenario->guest_count, TRIAL_GUESTS_MAX); i++) {
			double cores = uniform(maker, 0.7, 1) * scenario->guests[i].start.vcpus;

			if (i != one && kind != 2 && (kind == 0 || below(maker, 3)))
				continue;
			set_cpu(maker, i, start_s, MAX(cores, maker->cores[i]));
			set_cpu(maker, i, start_s + length_s, maker->cores[i]);
		}
	}
}

static void make_guest(struct maker *maker)
{
	const struct snapshot *host = &maker->scenario->machine;
	double cpus = host->nodes[0].cores * maker->size;
	double bytes = uniform(maker, 0.2, 1.6) * 4 * GIB * cpus;
	double touched = uniform(maker, 0.4, 1) * bytes;
	int node = below(maker, host->node_count);

	for (int tries = 0; maker->free_bytes[node] < touched;
	     node = (node + 1) % host->node_count) {
		if (++tries > host->node_count)
			return;
	}

	size_t index = maker->scenario->guest_count;
	struct scenario_guest *guest = array_append(&maker->scenario->guests,
						    &maker->scenario->guest_count, sizeof(*guest));

	if (!guest)
		abort();
	maker->free_bytes[node] -= touched;
	guest->runs_on = node;
	guest->start.vcpus = ceil(uniform(maker, 0.5, 4) * cpus);
	guest->start.memory_bytes = bytes;
	guest->start.resident_bytes[node] = touched;

	double most = MIN(guest->start.vcpus, 2 * cpus), cores = uniform(maker, 0.05, 1) * most;

	if (index < TRIAL_GUESTS_MAX)
		maker->cores[index] = cores;
	set_cpu(maker, index, 0, cores);
	make_traffic(maker, index, 0);
	if (below(maker, 3) == 0)
		make_traffic(maker, index, TRIAL_STEADY_S);
	if (below(maker, 3) == 0)
		set_cpu(maker, index, TRIAL_STEADY_S, uniform(maker, 0.05, 1) * most);
}

struct scenario *trial_scenario(unsigned int seed, int nodes, int guests, double noise)
{
	struct maker maker = { calloc(1, sizeof(struct scenario)),
			       .random = { seed * 40503, seed, seed * 2654435761U >> 16 } };

	if (!maker.scenario)
		abort();
	maker.scenario->noise = noise;
	maker.scenario->seed = seed;
	make_sockets(&maker, nodes);
	make_nodes(&maker);
	guests = guests ?: 3 + below(&maker, below(&maker, 3) ? 8 : 40);
	maker.size =
		MIN(0.25, uniform(&maker, 0.25, 0.7) * maker.scenario->machine.node_count / guests);
	for (int i = 0; i < guests; i++)
		make_guest(&maker);
	make_bursts(&maker);
	scenario_sort(maker.scenario);
	return maker.scenario;
}

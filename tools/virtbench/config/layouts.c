// SPDX-License-Identifier: BSD-2-Clause
#include "config/layouts.h"

const struct layout_kind_name layout_kinds[] = {
	[LAYOUT_SAME_CORE] = { "same-core", "same core" },
	[LAYOUT_SIBLING] = { "smt-sibling", "SMT sibling" },
	[LAYOUT_SAME_NODE] = { "same-node", "same node" },
	[LAYOUT_OTHER_NODE] = { "other-node", "other node" },
	[LAYOUT_UNPINNED] = { "unpinned", "unpinned" },
	[LAYOUT_AS_FOUND] = { "as-found", "pinned as found" },
	[LAYOUT_MIXED] = { "emulator-mixed", "mixed" },
	[LAYOUT_APART] = { "emulator-apart", "apart" },
};

struct layout_name layout_name(const struct layout *layout)
{
	const char *title = layout_kinds[layout->kind].title;
	struct layout_name name;

	snprintf(name.id, sizeof(name.id), "%s", layout_kinds[layout->kind].id);
	if (layout->kind < LAYOUT_UNPINNED) {
		snprintf(name.id, sizeof(name.id), "host%d-guest%d", layout->host_cpu,
			 layout->guest_cpu);
		snprintf(name.title, sizeof(name.title), "host %d, guest %d (%s)", layout->host_cpu,
			 layout->guest_cpu, title);
	} else if (layout->kind == LAYOUT_MIXED) {
		snprintf(name.title, sizeof(name.title), "host %d, vCPUs and emulator %.60s (%s)",
			 layout->host_cpu, cpuset_text(&layout->measured.vcpus).text, title);
	} else if (layout->kind == LAYOUT_APART) {
		snprintf(name.title, sizeof(name.title), "host %d, vCPUs %.60s, emulator %d (%s)",
			 layout->host_cpu, cpuset_text(&layout->measured.vcpus).text,
			 cpuset_next(&layout->measured.emulator, 0), title);
	} else {
		snprintf(name.title, sizeof(name.title), "%s", title);
	}
	return name;
}

static enum layout_kind relation(const struct topology *topology, int a, int b)
{
	if (a == b)
		return LAYOUT_SAME_CORE;
	if (topology->core_of[a] == topology->core_of[b])
		return LAYOUT_SIBLING;
	if (topology_index_of_cpu(topology, a) == topology_index_of_cpu(topology, b))
		return LAYOUT_SAME_NODE;
	return LAYOUT_OTHER_NODE;
}

static struct cpuset just(int cpu)
{
	struct cpuset set = { 0 };

	cpuset_add(&set, cpu);
	return set;
}

static struct cpuset related(const struct layout_request *request, int to, enum layout_kind kind)
{
	struct cpuset set = { 0 };

	CPUSET_FOREACH(cpu, &request->usable) {
		if (relation(request->topology, cpu, to) == kind)
			cpuset_add(&set, cpu);
	}
	return set;
}

static int first_related(const struct layout_request *request, int to, enum layout_kind kind)
{
	struct cpuset set = related(request, to, kind);

	return cpuset_next(&set, 0);
}

static int last_of(const struct cpuset *set)
{
	int last = -1;

	CPUSET_FOREACH(cpu, set)
		last = cpu;
	return last;
}

static void remove_core(const struct layout_request *request, struct cpuset *set, int cpu)
{
	struct cpuset one = just(cpu), core = topology_cores(request->topology, &one);

	cpuset_subtract(set, &core);
}

/* A CPU for each vCPU, as far as the node has them: whole cores first, and none of the others'. */
static struct cpuset widen(const struct layout_request *request, int guest, int host, int emulator)
{
	struct cpuset chosen = just(guest);
	struct cpuset cores = related(request, guest, LAYOUT_SAME_NODE);
	struct cpuset threads = related(request, guest, LAYOUT_SIBLING);

	remove_core(request, &cores, host);
	remove_core(request, &cores, emulator);
	cpuset_or(&threads, &cores);
	cpuset_remove(&threads, host);
	for (int cpu;
	     cpuset_count(&chosen) < request->vcpu_count && (cpu = last_of(&cores)) >= 0;) {
		cpuset_add(&chosen, cpu);
		remove_core(request, &cores, cpu);
	}
	CPUSET_FOREACH(cpu, &threads) {
		if (cpuset_count(&chosen) < request->vcpu_count)
			cpuset_add(&chosen, cpu);
	}
	return chosen;
}

static struct layout cell(const struct layout_request *request, int host, int guest)
{
	struct cpuset wide = widen(request, guest, host, host);

	return (struct layout){ relation(request->topology, host, guest),
				host,
				guest,
				{ just(guest), just(guest) },
				{ wide, wide } };
}

/* The last CPU of its node is the one least likely to take the host's interrupts. */
static int choose_guest_cpu(const struct layout_request *request)
{
	int node = topology_index_of_cpu(request->topology, request->current_cpu);
	struct cpuset near = request->usable;

	if (node >= 0)
		cpuset_and(&near, &request->topology->nodes[node].cpus);
	return last_of(cpuset_is_empty(&near) ? &request->usable : &near);
}

/* The emulator gets a core of its own where there is one, and else shares with the host. */
static void plan_emulator(const struct layout_request *request, int guest, struct layout *pair)
{
	struct cpuset spare = related(request, guest, LAYOUT_SAME_NODE);
	int host = cpuset_next(&spare, 0);

	if (host < 0)
		host = first_related(request, guest, LAYOUT_OTHER_NODE);
	if (host < 0)
		host = first_related(request, guest, LAYOUT_SIBLING);
	remove_core(request, &spare, host);

	int emulator = cpuset_is_empty(&spare) ? host : cpuset_next(&spare, 0);
	struct placement apart = { widen(request, guest, host, emulator), just(emulator) };
	struct placement mixed = apart;

	cpuset_add(&mixed.vcpus, emulator);
	mixed.emulator = mixed.vcpus;
	pair[0] = (struct layout){ LAYOUT_MIXED, host, ANY_CPU, mixed, mixed };
	pair[1] = (struct layout){ LAYOUT_APART, host, ANY_CPU, apart, apart };
}

static size_t plan_cells(const struct layout_request *request, int guest, struct layout *layouts)
{
	size_t count = 0;

	if (cpuset_count(&request->usable) <= FULL_GRID_CPUS) {
		CPUSET_FOREACH(host, &request->usable) {
			CPUSET_FOREACH(cpu, &request->usable)
				layouts[count++] = cell(request, host, cpu);
		}
		return count;
	}
	/* The host's end moves, so that the guest keeps the same distance to its memory. */
	for (int kind = LAYOUT_SAME_CORE; kind <= LAYOUT_OTHER_NODE; kind++) {
		int host = first_related(request, guest, kind);

		if (host >= 0)
			layouts[count++] = cell(request, host, guest);
	}
	return count;
}

size_t layouts_plan(const struct layout_request *request, struct layout *layouts)
{
	struct placement anywhere = { request->unpinned, request->unpinned };
	int guest = choose_guest_cpu(request);
	size_t count = plan_cells(request, guest, layouts);

	layouts[count++] = (struct layout){ LAYOUT_UNPINNED, ANY_CPU, ANY_CPU, anywhere, anywhere };
	if (request->is_pinned)
		layouts[count++] = (struct layout){ .kind = LAYOUT_AS_FOUND,
						    .host_cpu = ANY_CPU,
						    .guest_cpu = ANY_CPU };
	plan_emulator(request, guest, layouts + count);
	return count + 2;
}

// SPDX-License-Identifier: BSD-2-Clause
#include "decide/packing.h"

#include <math.h>

#define SEARCH_STEPS 30000
/* Among more guests than this, each is a small part of a node, and the greedy orders do well. */
#define SEARCH_ITEMS 64

struct entry {
	struct packing_item *item;
	double key;  /* the order of the current attempt, highest first */
	double rest; /* the most that this entry and all after it can add */
	int trial;
};

struct solver {
	struct node_usage *usage;
	unsigned int newcomers[NODES_MAX];
	struct entry *entries;
	size_t count;
	double best;
	long steps;
};

struct demand packing_kept(const struct snapshot *snapshot, const struct packing_item *item,
			   int node)
{
	struct demand kept = { 0 };
	bool keeps_memory = item->keeps_memory & NODE_BIT(node);

	if (item->keeps_cores || keeps_memory)
		kept = node_usage_footprint(snapshot, item->guest, node);
	return (struct demand){ item->keeps_cores ? kept.cores : 0, keeps_memory ? kept.bytes : 0 };
}

struct demand packing_cost(const struct snapshot *snapshot, const struct packing_item *item,
			   nodemask nodes, int node)
{
	struct demand claim = node_usage_claim(snapshot, item->guest, nodes, node);
	struct demand kept = packing_kept(snapshot, item, node);

	return (struct demand){ claim.cores - kept.cores, MAX(claim.bytes - kept.bytes, 0) };
}

static struct demand cost_on(const struct solver *solver, const struct packing_item *item,
			     const struct packing_option *option, int node)
{
	if (node == option->placement.home)
		return option->cost;
	return packing_cost(solver->usage->snapshot, item, option->placement.nodes, node);
}

static bool fits(const struct solver *solver, const struct packing_item *item, int choice)
{
	const struct packing_option *option = &item->options[choice];

	if (option->stays && item->keeps_cores)
		return true;
	NODES_FOREACH(node, option->placement.nodes) {
		if (option->stays && !solver->newcomers[node])
			continue;
		if (node_usage_check(solver->usage, node, item->pool,
				     cost_on(solver, item, option, node), NULL))
			return false;
	}
	return true;
}

/* `sign` is 1 to book a choice, and -1 to take it back. */
static void book(struct solver *solver, const struct packing_item *item, int choice, int sign)
{
	if (choice == PACKING_NONE)
		return;

	const struct packing_option *option = &item->options[choice];

	NODES_FOREACH(node, option->placement.nodes) {
		node_usage_add(solver->usage, node, item->pool, cost_on(solver, item, option, node),
			       sign);
		solver->newcomers[node] += option->stays ? 0 : sign;
	}
}

static void keep_if_better(struct solver *solver, double value)
{
	if (value <= solver->best + fabs(solver->best) * 1e-12)
		return;
	solver->best = value;
	ARRAY_FOREACH(entry, solver->entries, solver->count)
		entry->item->choice = entry->trial;
}

static int compare_entries(const void *first, const void *second)
{
	const struct entry *a = first, *b = second;

	if (a->key != b->key)
		return a->key > b->key ? -1 : 1;
	return (a->item > b->item) - (a->item < b->item);
}

/* Value for room taken, where `cpu_weight` says how much scarcer CPU is than memory. */
static double density(const struct solver *solver, const struct packing_item *item,
		      double cpu_weight)
{
	const struct packing_option *option = &item->options[0];
	const struct node_state *node = &solver->usage->snapshot->nodes[option->placement.home];
	double cpu = MAX(option->cost.cores, 0) / MAX(node->cores, 1);
	double memory = option->cost.bytes / MAX(node->capacity_bytes[item->pool], 1);

	return option->value / (cpu_weight * cpu + (1 - cpu_weight) * memory + 1e-9);
}

/* A negative weight puts the busiest first. */
static void sort(struct solver *solver, double cpu_weight)
{
	ARRAY_FOREACH(entry, solver->entries, solver->count)
		entry->key = cpu_weight < 0 ? entry->item->options[0].value
					    : density(solver, entry->item, cpu_weight);
	qsort(solver->entries, solver->count, sizeof(*solver->entries), compare_entries);
}

enum start {
	START_EMPTY,
	START_PRESENT,
	START_WANTED,
};

/* Gives an entry its best option that fits, if that beats the one it has. */
static void improve(struct solver *solver, struct entry *entry, enum start only)
{
	const struct packing_item *item = entry->item;
	int end = entry->trial == PACKING_NONE ? item->option_count : entry->trial;

	for (int choice = 0; choice < end; choice++) {
		const struct packing_option *option = &item->options[choice];

		if ((only == START_PRESENT && !option->stays) ||
		    (only == START_WANTED && !option->wanted))
			continue;
		book(solver, item, entry->trial, -1);
		if (fits(solver, item, choice)) {
			entry->trial = choice;
			end = 0;
		}
		book(solver, item, entry->trial, 1);
	}
}

static void try_greedy(struct solver *solver, enum start start)
{
	double value = 0;

	for (size_t i = 0; start != START_EMPTY && i < solver->count; i++)
		improve(solver, &solver->entries[i], start);
	ARRAY_FOREACH(entry, solver->entries, solver->count) {
		improve(solver, entry, START_EMPTY);
		if (entry->trial != PACKING_NONE)
			value += entry->item->options[entry->trial].value;
	}
	keep_if_better(solver, value);
	ARRAY_FOREACH(entry, solver->entries, solver->count) {
		book(solver, entry->item, entry->trial, -1);
		entry->trial = PACKING_NONE;
	}
}

static void search(struct solver *solver, size_t at, double value)
{
	if (at == solver->count) {
		keep_if_better(solver, value);
		return;
	}

	struct entry *entry = &solver->entries[at];

	if (value + entry->rest <= solver->best || --solver->steps < 0)
		return;
	for (int choice = 0; choice < entry->item->option_count; choice++) {
		if (!fits(solver, entry->item, choice))
			continue;
		entry->trial = choice;
		book(solver, entry->item, choice, 1);
		search(solver, at + 1, value + entry->item->options[choice].value);
		book(solver, entry->item, choice, -1);
	}
	entry->trial = PACKING_NONE;
	search(solver, at + 1, value);
}

static void solve(struct solver *solver)
{
	static const double cpu_weights[] = { 0.1, 0.5, 0.9 };
	double rest = 0;

	/* Of equally good results the first is kept, so those that move least come first. */
	sort(solver, -1);
	try_greedy(solver, START_PRESENT);
	try_greedy(solver, START_WANTED);
	try_greedy(solver, START_EMPTY);
	for (size_t i = 0; i < ARRAY_SIZE(cpu_weights); i++) {
		sort(solver, cpu_weights[i]);
		try_greedy(solver, START_PRESENT);
		try_greedy(solver, START_EMPTY);
	}
	if (solver->count > SEARCH_ITEMS)
		return;
	sort(solver, -1);
	for (size_t i = solver->count; i-- > 0;) {
		rest += solver->entries[i].item->options[0].value;
		solver->entries[i].rest = rest;
	}
	search(solver, 0, 0);
}

int packing_solve(struct node_usage *usage, struct packing_item *items, size_t count)
{
	CLEANUP(free) struct entry *entries = calloc(count + 1, sizeof(*entries));
	struct solver solver = { usage, .entries = entries, .best = -1, .steps = SEARCH_STEPS };

	if (!entries)
		return -ENOMEM;
	ARRAY_FOREACH(item, items, count) {
		ARRAY_FOREACH(option, item->options, item->option_count)
			option->cost = packing_cost(usage->snapshot, item, option->placement.nodes,
						    option->placement.home);
		item->choice = PACKING_NONE;
		if (item->option_count)
			entries[solver.count++] = (struct entry){ item, .trial = PACKING_NONE };
	}
	solve(&solver);
	for (size_t i = 0; i < count; i++)
		book(&solver, &items[i], items[i].choice, 1);
	return 0;
}

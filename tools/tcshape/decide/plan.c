// SPDX-License-Identifier: BSD-2-Clause
#include "decide/plan.h"

#include "common/array.h"

const struct plan plan_empty;

struct planner {
	const struct plan *present;
	const struct peers *peers;
	const struct config *config;
	struct plan *wanted;
	uint32_t *class_of; /* by peer; 0 while it has none */
	bool *needed;	    /* by peer: it is on this interface, or above one that is */
	uint32_t next_id;
};

const struct plan_class *plan_class(const struct plan *plan, uint32_t id)
{
	static const struct plan_class none;

	return id < plan->class_slots ? &plan->classes[id] : &none;
}

static int compare_matches(const void *a, const void *b)
{
	return match_compare(&((const struct match *)a)->key, &((const struct match *)b)->key);
}

void plan_index(struct plan *plan)
{
	qsort(plan->matches, plan->match_count, sizeof(*plan->matches), compare_matches);
	for (size_t i = plan->match_count; i--;) {
		struct match *match = &plan->matches[i];

		if (match->class_id < plan->class_slots) {
			match->next = plan->classes[match->class_id].matches;
			plan->classes[match->class_id].matches = match;
		}
	}
}

uint32_t plan_find(const struct plan *plan, const struct shape_key *key)
{
	if (!plan->match_count)
		return 0;

	const struct match *match = bsearch(&(struct match){ .key = *key }, plan->matches,
					    plan->match_count, sizeof(*match), compare_matches);

	return match ? match->class_id : 0;
}

size_t plan_depth(const struct plan *plan, const struct plan_class *class)
{
	size_t depth = 0;

	for (; class->terms.parent && depth < SHAPE_DEPTH_MAX; depth++)
		class = plan_class(plan, class->terms.parent);
	return depth;
}

size_t plan_peer_count(const struct plan *plan)
{
	size_t count = 0;

	for (uint32_t id = SHAPE_CLASS_FIRST_PEER; id < plan->class_slots; id++)
		count += plan->classes[id].used && !plan->classes[id].terms.mark;
	return count;
}

void plan_free(struct plan *plan)
{
	free(plan->classes);
	free(plan->matches);
	*plan = (struct plan){ 0 };
}

/* Fills in the matches, each with the index of its peer in place of a class id. */
static void collect_matches(const struct planner *planner, const struct assignment *assignment,
			    struct diagnostics *diagnostics)
{
	const struct peers *peers = planner->peers;
	struct plan *wanted = planner->wanted;
	const struct selector *last = NULL;

	for (size_t i = 0; i < assignment->count; i++) {
		const struct selector *selector = &peers->selectors[assignment->selectors[i]];

		/* One entry may name the interface to which another's route leads. */
		if (last && match_compare(&last->key, &selector->key) == 0) {
			diagnostics_warn(diagnostics,
					 "%s is listed twice on one interface; the last entry wins",
					 match_text(&selector->key).text);
			if (selector->position < last->position)
				continue;
			wanted->match_count--;
		}
		if (selector->key.kind == SHAPE_MARK)
			wanted->mark_mask = peers->mark_mask;
		wanted->matches[wanted->match_count++] =
			(struct match){ selector->key, selector->peer, NULL };
		last = selector;
	}
}

static void find_needed(const struct planner *planner)
{
	const struct peer *all = planner->peers->items;

	for (size_t i = 0; i < planner->wanted->match_count; i++)
		for (const struct peer *peer = &all[planner->wanted->matches[i].class_id]; peer;
		     peer = peer->parent)
			planner->needed[peer - all] = true;
}

static int keep_present_ids(const struct planner *planner)
{
	const struct plan *present = planner->present;
	json_auto_t *by_name = json_object();

	for (uint32_t id = SHAPE_CLASS_FIRST_PEER; id < present->class_slots; id++)
		if (present->classes[id].used && !present->classes[id].terms.mark &&
		    json_object_set_new_nocheck(by_name, present->classes[id].id.text,
						json_integer(id)))
			return -ENOMEM;
	for (size_t peer = 0; peer < planner->peers->count; peer++)
		if (planner->needed[peer])
			planner->class_of[peer] =
				json_get_uint(by_name, planner->peers->items[peer].id.text);
	return 0;
}

/* Never that of a class which is just leaving, since its counters would pass to the newcomer. */
static uint32_t free_id(struct planner *planner)
{
	while (plan_class(planner->present, planner->next_id)->used)
		planner->next_id++;
	return planner->next_id++;
}

static void fill_class(const struct planner *planner, const struct peer *peer)
{
	const struct peer *all = planner->peers->items;
	struct plan_class *class = &planner->wanted->classes[planner->class_of[peer - all]];

	*class = (struct plan_class){
		.used = true,
		.id = peer->id,
		.terms.parent = peer->parent ? planner->class_of[peer->parent - all] : 0,
		.terms.overhead_bytes = peer->overhead_bytes,
	};
	for (int way = 0; way < SHAPE_DIRECTIONS; way++) {
		class->terms.bps[way] = peer->has_selector
						? config_rate(planner->config, peer->bps[way])
						: peer->bps[way];
		class->terms.minimum_bps[way] = peer->minimum_bps[way];
	}
}

static void add_own_mark(struct planner *planner, const struct peer_mark *own)
{
	struct plan *wanted = planner->wanted;
	uint32_t owner = planner->class_of[own->peer];
	const struct shape_key key = match_of_peer_mark(own->mark, owner);
	uint32_t id = plan_find(planner->present, &key) ?: free_id(planner);

	wanted->mark_mask = planner->peers->mark_mask;
	wanted->matches[wanted->match_count++] = (struct match){ key, id, NULL };
	wanted->classes[id] = (struct plan_class){
		.used = true,
		.id = wanted->classes[owner].id,
		.terms = { .bps = { own->bps, own->bps },
			   .parent = owner,
			   .overhead_bytes = wanted->classes[owner].terms.overhead_bytes,
			   .mark = own->mark },
	};
}

static void give_classes(struct planner *planner)
{
	const struct peers *peers = planner->peers;
	struct plan *wanted = planner->wanted;

	for (size_t peer = 0; peer < peers->count; peer++)
		if (planner->needed[peer] && !planner->class_of[peer])
			planner->class_of[peer] = free_id(planner);
	for (size_t peer = 0; peer < peers->count; peer++)
		if (planner->needed[peer])
			fill_class(planner, &peers->items[peer]);
	for (size_t i = 0; i < wanted->match_count; i++)
		wanted->matches[i].class_id = planner->class_of[wanted->matches[i].class_id];
	ARRAY_FOREACH(own, peers->marks, peers->mark_count) {
		if (planner->needed[own->peer])
			add_own_mark(planner, own);
	}
}

int plan_make(const struct plan *present, const struct assignment *assignment,
	      const struct peers *peers, const struct config *config, struct plan *wanted,
	      struct diagnostics *diagnostics)
{
	*wanted = (struct plan){ 0 };
	if (!assignment->reason)
		return 0;

	CLEANUP(free) uint32_t *class_of = calloc(peers->count + 1, sizeof(*class_of));
	CLEANUP(free) bool *needed = calloc(peers->count + 1, sizeof(*needed));
	struct planner planner = {
		present, peers, config, wanted, class_of, needed, SHAPE_CLASS_FIRST_PEER
	};

	wanted->flags = config->flags;
	wanted->class_slots =
		present->class_slots + peers->count + peers->mark_count + SHAPE_CLASS_FIRST_PEER;
	wanted->classes = calloc(wanted->class_slots, sizeof(*wanted->classes));
	wanted->matches = calloc(assignment->count + peers->mark_count + 1, sizeof(struct match));
	if (!class_of || !needed || !wanted->classes || !wanted->matches)
		return -ENOMEM;
	collect_matches(&planner, assignment, diagnostics);
	find_needed(&planner);
	if (keep_present_ids(&planner))
		return -ENOMEM;
	give_classes(&planner);
	wanted->classes[SHAPE_CLASS_UNLISTED] = (struct plan_class){
		.used = assignment->unlisted_bps != 0,
		.terms.bps = { assignment->unlisted_bps, assignment->unlisted_bps },
	};
	while (wanted->class_slots > SHAPE_CLASS_FIRST_PEER &&
	       !wanted->classes[wanted->class_slots - 1].used)
		wanted->class_slots--;
	plan_index(wanted);
	return 0;
}

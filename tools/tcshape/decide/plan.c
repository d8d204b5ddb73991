// SPDX-License-Identifier: BSD-2-Clause
#include "decide/plan.h"

_Static_assert(SHAPE_CLASS_FIRST_PEER + PEERS_MAX + 1 < SHAPE_CLASS_END, "every peer needs an id");

const struct plan plan_empty;

struct planner {
	const struct plan *present;
	const struct peers *peers;
	const struct config *config;
	struct plan *wanted;
	uint32_t *class_of; /* by peer; 0 while it has none */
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

size_t plan_peer_count(const struct plan *plan)
{
	size_t count = 0;

	for (uint32_t id = SHAPE_CLASS_FIRST_PEER; id < plan->class_slots; id++)
		count += plan->classes[id].used;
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

static void give_class(const struct planner *planner, uint32_t peer_index, uint32_t id)
{
	const struct peer *peer = &planner->peers->items[peer_index];
	struct plan_class *class = &planner->wanted->classes[id];

	planner->class_of[peer_index] = id;
	class->used = true;
	class->id = peer->id;
	for (int direction = 0; direction < SHAPE_DIRECTIONS; direction++)
		class->bps[direction] = config_rate(planner->config, peer->bps[direction]);
}

static int keep_present_ids(const struct planner *planner)
{
	const struct plan *present = planner->present;
	json_auto_t *by_name = json_object();

	for (uint32_t id = SHAPE_CLASS_FIRST_PEER; id < present->class_slots; id++)
		if (present->classes[id].id.naming != SHAPE_UNNAMED &&
		    json_object_set_new_nocheck(by_name, present->classes[id].id.text,
						json_integer(id)))
			return -ENOMEM;
	for (size_t i = 0; i < planner->wanted->match_count; i++) {
		uint32_t peer = planner->wanted->matches[i].class_id;
		uint32_t id = json_get_uint(by_name, planner->peers->items[peer].id.text);

		if (id)
			give_class(planner, peer, id);
	}
	return 0;
}

/*
 * Gives ids to peers that have none, while there are any. The id of a peer that is just leaving is
 * a last resort, since its counters would pass to the newcomer. An id is also the major of the
 * class's queue, so it cannot be the root's.
 */
static void give_free_ids(const struct planner *planner, bool last_resort)
{
	const struct plan *wanted = planner->wanted;
	uint32_t id = SHAPE_CLASS_FIRST_PEER;

	for (size_t i = 0; i < wanted->match_count; i++) {
		if (planner->class_of[wanted->matches[i].class_id])
			continue;
		while (id < wanted->class_slots &&
		       (id == SHAPE_MAJOR || wanted->classes[id].used ||
			(!last_resort && plan_class(planner->present, id)->used)))
			id++;
		if (id == wanted->class_slots)
			return;
		give_class(planner, wanted->matches[i].class_id, id);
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
	const struct planner planner = { present, peers, config, wanted, class_of };
	size_t ids_enough = present->class_slots + assignment->count + SHAPE_CLASS_FIRST_PEER + 1;

	wanted->flags = config->flags;
	wanted->class_slots = MIN(ids_enough, SHAPE_CLASS_END);
	wanted->classes = calloc(wanted->class_slots, sizeof(*wanted->classes));
	wanted->matches = calloc(assignment->count + 1, sizeof(*wanted->matches));
	if (!class_of || !wanted->classes || !wanted->matches)
		return -ENOMEM;
	collect_matches(&planner, assignment, diagnostics);
	if (keep_present_ids(&planner))
		return -ENOMEM;
	give_free_ids(&planner, false);
	give_free_ids(&planner, true);
	for (size_t i = 0; i < wanted->match_count; i++)
		wanted->matches[i].class_id = class_of[wanted->matches[i].class_id];
	wanted->classes[SHAPE_CLASS_UNLISTED] = (struct plan_class){
		.used = assignment->unlisted_bps != 0,
		.bps = { assignment->unlisted_bps, assignment->unlisted_bps },
	};
	while (wanted->class_slots > SHAPE_CLASS_FIRST_PEER &&
	       !wanted->classes[wanted->class_slots - 1].used)
		wanted->class_slots--;
	plan_index(wanted);
	return 0;
}

// SPDX-License-Identifier: BSD-2-Clause
#include "layout.h"

#include <string.h>

_Static_assert(SHAPE_CLASS_FIRST_PEER + PEERS_MAX + 1 < SHAPE_CLASS_END, "every peer needs an id");

struct planner {
	const struct layout *present;
	const struct peers *peers;
	const struct policy *policy;
	struct layout *wanted;
	uint32_t *class_of; /* by peer; 0 while it has none */
};

const struct layout_class *layout_class(const struct layout *layout, uint32_t id)
{
	static const struct layout_class none;

	return id < layout->class_slots ? &layout->classes[id] : &none;
}

int match_compare(const void *left, const void *right)
{
	const struct match *a = left;
	const struct match *b = right;

	return key_compare(&a->key, &b->key);
}

uint32_t layout_find(const struct layout *layout, const struct shape_key *key)
{
	if (!layout->match_count)
		return 0;

	const struct match *match = bsearch(&(struct match){ .key = *key }, layout->matches,
					    layout->match_count, sizeof(*match), match_compare);

	return match ? match->class_id : 0;
}

size_t layout_peer_count(const struct layout *layout)
{
	size_t count = 0;

	for (uint32_t id = SHAPE_CLASS_FIRST_PEER; id < layout->class_slots; id++)
		count += layout->classes[id].used;
	return count;
}

void layout_free(struct layout *layout)
{
	free(layout->classes);
	free(layout->matches);
	*layout = (struct layout){ 0 };
}

/* Fills in the matches, each with the index of its peer in place of a class id. */
static void collect_matches(const struct planner *planner, const struct assignment *assignment,
			    struct notes *notes)
{
	const struct peers *peers = planner->peers;
	struct layout *wanted = planner->wanted;
	const struct selector *last = NULL;
	char text[KEY_TEXT_SIZE];

	for (size_t i = 0; i < assignment->count; i++) {
		const struct selector *selector = &peers->selectors[assignment->selectors[i]];

		/* One entry may name the interface to which another's route leads. */
		if (last && key_compare(&last->key, &selector->key) == 0) {
			notes_warn(notes,
				   "%s is listed twice on one interface; the last entry wins",
				   key_format(&selector->key, text));
			if (selector->position < last->position)
				continue;
			wanted->match_count--;
		}
		if (selector->key.kind == SHAPE_MARK)
			wanted->mark_mask = peers->mark_mask;
		wanted->matches[wanted->match_count++] =
			(struct match){ selector->key, selector->peer };
		last = selector;
	}
}

static void give_class(const struct planner *planner, uint32_t peer_index, uint32_t id)
{
	const struct peer *peer = &planner->peers->items[peer_index];
	struct layout_class *class = &planner->wanted->classes[id];

	planner->class_of[peer_index] = id;
	class->used = true;
	class->id = peer->id;
	for (int direction = 0; direction < SHAPE_DIRECTIONS; direction++)
		class->bps[direction] = policy_rate(planner->policy, peer->bps[direction]);
}

static int keep_present_ids(const struct planner *planner)
{
	const struct layout *present = planner->present;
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
	const struct layout *wanted = planner->wanted;
	uint32_t id = SHAPE_CLASS_FIRST_PEER;

	for (size_t i = 0; i < wanted->match_count; i++) {
		if (planner->class_of[wanted->matches[i].class_id])
			continue;
		while (id < wanted->class_slots &&
		       (id == SHAPE_MAJOR || wanted->classes[id].used ||
			(!last_resort && layout_class(planner->present, id)->used)))
			id++;
		if (id == wanted->class_slots)
			return;
		give_class(planner, wanted->matches[i].class_id, id);
	}
}

int layout_plan(const struct layout *present, const struct assignment *assignment,
		const struct peers *peers, const struct policy *policy, struct layout *wanted,
		struct notes *notes)
{
	*wanted = (struct layout){ 0 };
	if (!assignment->shaped)
		return 0;

	CLEANUP(free) uint32_t *class_of = calloc(peers->count + 1, sizeof(*class_of));
	const struct planner planner = { present, peers, policy, wanted, class_of };
	size_t ids_enough = present->class_slots + assignment->count + SHAPE_CLASS_FIRST_PEER + 1;

	wanted->flags = policy->flags;
	wanted->class_slots = MIN(ids_enough, SHAPE_CLASS_END);
	wanted->classes = calloc(wanted->class_slots, sizeof(*wanted->classes));
	wanted->matches = calloc(assignment->count + 1, sizeof(*wanted->matches));
	if (!class_of || !wanted->classes || !wanted->matches)
		return -ENOMEM;
	collect_matches(&planner, assignment, notes);
	if (keep_present_ids(&planner))
		return -ENOMEM;
	give_free_ids(&planner, false);
	give_free_ids(&planner, true);
	for (size_t i = 0; i < wanted->match_count; i++)
		wanted->matches[i].class_id = class_of[wanted->matches[i].class_id];
	wanted->classes[SHAPE_CLASS_UNLISTED] = (struct layout_class){
		.used = assignment->unlisted_bps != 0,
		.bps = { assignment->unlisted_bps, assignment->unlisted_bps },
	};
	while (wanted->class_slots > SHAPE_CLASS_FIRST_PEER &&
	       !wanted->classes[wanted->class_slots - 1].used)
		wanted->class_slots--;
	return 0;
}

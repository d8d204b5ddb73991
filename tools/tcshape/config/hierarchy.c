// SPDX-License-Identifier: BSD-2-Clause
#include "config/hierarchy.h"

#include "common/array.h"

static int find_parents(struct peers *peers, const json_t *by_as_id, struct error *error)
{
	ARRAY_FOREACH(peer, peers->items, peers->count) {
		const json_t *index = json_object_get(by_as_id, peer->parent_id.text);

		if (*peer->parent_id.text && !index)
			return error_set(error, EINVAL,
					 "AS %s: Parent: no entry with a limit has the AS_ID %s",
					 peer->id.text, peer->parent_id.text);
		peer->parent = index ? &peers->items[json_integer_value(index)] : NULL;
	}
	return 0;
}

static int climb(struct peer *peer, struct error *error)
{
	int depth = 1;

	for (const struct peer *above = peer->parent; above; above = above->parent) {
		if (above == peer)
			return error_set(error, EINVAL, "AS %s: Parent: leads back to this entry",
					 peer->id.text);
		if (++depth > SHAPE_DEPTH_MAX)
			return error_set(
				error, EINVAL,
				"AS %s: Parent: leads into a loop, or up more than %d levels",
				peer->id.text, SHAPE_DEPTH_MAX - 1);
		if (!peer->has_overhead && above->has_overhead) {
			peer->overhead_bytes = above->overhead_bytes;
			peer->has_overhead = true;
		}
	}
	return 0;
}

static int review_minimums(const struct peers *peers, enum shape_direction direction,
			   struct diagnostics *diagnostics)
{
	CLEANUP(free) uint64_t *promised = calloc(peers->count + 1, sizeof(*promised));

	if (!promised)
		return -ENOMEM;
	ARRAY_FOREACH(peer, peers->items, peers->count) {
		if (peer->parent)
			promised[peer->parent - peers->items] += peer->minimum_bps[direction];
	}
	for (size_t i = 0; i < peers->count; i++) {
		uint64_t bps = peers->items[i].bps[direction];

		if (bps && promised[i] > bps)
			diagnostics_warn(
				diagnostics,
				"AS %s has %s at %s, and its children's minimums add up to %s; they are cut to fit",
				peers->items[i].id.text, units_rate(bps).text,
				direction == SHAPE_INGRESS ? "ingress" : "egress",
				units_rate(promised[i]).text);
	}
	return 0;
}

int hierarchy_link(struct peers *peers, const json_t *by_as_id, struct diagnostics *diagnostics,
		   struct error *error)
{
	if (find_parents(peers, by_as_id, error))
		return -EINVAL;
	ARRAY_FOREACH(peer, peers->items, peers->count) {
		if (climb(peer, error))
			return -EINVAL;
	}
	if (review_minimums(peers, SHAPE_INGRESS, diagnostics) ||
	    review_minimums(peers, SHAPE_EGRESS, diagnostics))
		return error_no_memory(error);
	return 0;
}

// SPDX-License-Identifier: BSD-2-Clause
#include "decide/class_keys.h"

struct class_keys *class_keys_new(const struct plan *plan)
{
	uint32_t slots = plan->class_slots;
	CLEANUP(class_keys_free)
	struct class_keys *class_keys =
		calloc(1, sizeof(*class_keys) + (slots + 1) * sizeof(class_keys->starts[0]));

	if (!class_keys)
		return NULL;
	class_keys->class_slots = slots;
	class_keys->keys = calloc(plan->match_count + 1, sizeof(*class_keys->keys));
	if (!class_keys->keys)
		return NULL;

	/* A counting sort: each start begins as its class's end, and steps back as keys are placed.
	 */
	for (size_t i = 0; i < plan->match_count; i++)
		class_keys->starts[MIN(plan->matches[i].class_id, slots)]++;
	for (uint32_t id = 1; id <= slots; id++)
		class_keys->starts[id] += class_keys->starts[id - 1];
	for (size_t i = plan->match_count; i--;) {
		const struct match *match = &plan->matches[i];

		class_keys->keys[--class_keys->starts[MIN(match->class_id, slots)]] = match->key;
	}
	return TAKE(class_keys);
}

void class_keys_free(struct class_keys *class_keys)
{
	if (class_keys)
		free(class_keys->keys);
	free(class_keys);
}

size_t class_keys_of(const struct class_keys *class_keys, uint32_t id,
		     const struct shape_key **keys)
{
	bool known = id < class_keys->class_slots;

	*keys = class_keys->keys + (known ? class_keys->starts[id] : 0);
	return known ? class_keys->starts[id + 1] - class_keys->starts[id] : 0;
}

struct units_text limit_text(uint64_t bps)
{
	struct units_text text = { "unlimited" };
	const char *unit = bps >= 1000000000 ? "Gbit/s" : bps >= 1000000 ? "Mbit/s" : "kbit/s";
	double scale = bps >= 1000000000 ? 1e9 : bps >= 1000000 ? 1e6 : 1e3;

	/* Not rounded as units_rate() does it: two limits that differ must read differently. */
	if (bps)
		snprintf(text.text, sizeof(text.text), "%.13g %s", (double)bps / scale, unit);
	return text;
}

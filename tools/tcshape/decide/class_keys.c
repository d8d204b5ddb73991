// SPDX-License-Identifier: BSD-2-Clause
#include "decide/class_keys.h"

struct class_keys *class_keys_new(const struct plan *layout)
{
	uint32_t slots = layout->class_slots;
	CLEANUP(class_keys_free)
	struct class_keys *roster =
		calloc(1, sizeof(*roster) + (slots + 1) * sizeof(roster->starts[0]));

	if (!roster)
		return NULL;
	roster->class_slots = slots;
	roster->keys = calloc(layout->match_count + 1, sizeof(*roster->keys));
	if (!roster->keys)
		return NULL;

	/* A counting sort: each start begins as its class's end, and steps back as keys are placed.
	 */
	for (size_t i = 0; i < layout->match_count; i++)
		roster->starts[MIN(layout->matches[i].class_id, slots)]++;
	for (uint32_t id = 1; id <= slots; id++)
		roster->starts[id] += roster->starts[id - 1];
	for (size_t i = layout->match_count; i--;) {
		const struct match *match = &layout->matches[i];

		roster->keys[--roster->starts[MIN(match->class_id, slots)]] = match->key;
	}
	return TAKE(roster);
}

void class_keys_free(struct class_keys *roster)
{
	if (roster)
		free(roster->keys);
	free(roster);
}

size_t class_keys_keys(const struct class_keys *roster, uint32_t id, const struct shape_key **keys)
{
	bool known = id < roster->class_slots;

	*keys = roster->keys + (known ? roster->starts[id] : 0);
	return known ? roster->starts[id + 1] - roster->starts[id] : 0;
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

// SPDX-License-Identifier: BSD-2-Clause
#include "config/scenario.h"

#include "common/config/units.h"

static void *grow(void *items, size_t count, size_t size)
{
	return count & (count - 1) ? items : reallocarray(items, MAX(2 * count, 1), size);
}

struct scenario_guest *scenario_add_guest(struct scenario *scenario, const char *name)
{
	struct scenario_guest *guests =
		grow(scenario->guests, scenario->guest_count, sizeof(*guests));

	if (!guests)
		return NULL;
	scenario->guests = guests;

	struct scenario_guest *guest = &guests[scenario->guest_count++];

	*guest = (struct scenario_guest){ .start = { .vcpus = 1 }, .runs_on = -1 };
	snprintf(guest->name, sizeof(guest->name), "%s", name);
	return guest;
}

int scenario_add_change(struct scenario *scenario, struct change change)
{
	struct change *changes = grow(scenario->changes, scenario->change_count, sizeof(change));

	if (!changes)
		return -ENOMEM;
	scenario->changes = changes;
	changes[scenario->change_count++] = change;
	return 0;
}

static int compare_changes(const void *first, const void *second)
{
	const struct change *a = *(struct change *const *)first,
			    *b = *(struct change *const *)second;

	if (a->at_ns != b->at_ns)
		return a->at_ns < b->at_ns ? -1 : 1;
	return (a > b) - (a < b);
}

int scenario_sort(struct scenario *scenario)
{
	size_t count = scenario->change_count;
	CLEANUP(free) struct change **order = calloc(count + 1, sizeof(*order));
	CLEANUP(free) struct change *sorted = calloc(count + 1, sizeof(*sorted));

	if (!order || !sorted)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		order[i] = &scenario->changes[i];
	qsort(order, count, sizeof(*order), compare_changes);
	for (size_t i = 0; i < count; i++)
		sorted[i] = *order[i];
	for (size_t i = 0; i < count; i++)
		scenario->changes[i] = sorted[i];
	return 0;
}

void scenario_free(struct scenario *scenario)
{
	if (!scenario)
		return;
	free(scenario->guests);
	free(scenario->changes);
	free(scenario);
}

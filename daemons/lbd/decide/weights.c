// SPDX-License-Identifier: BSD-2-Clause
#include "decide/weights.h"

#include <math.h>
#include <string.h>

#define RAMP_FLOOR 0.01
#define FINEST_POINTS 4096 /* of the heaviest backend, when weights are not whole */
#define GOLDEN_FRACTION 0.6180339887498949

double weights_ramp(uint64_t start_ns, uint64_t length_ns, uint64_t now_ns)
{
	if (!start_ns || now_ns >= start_ns + length_ns)
		return 1;
	return fmax((double)(now_ns - start_ns) / length_ns, RAMP_FLOOR);
}

static uint32_t gcd(uint32_t a, uint32_t b)
{
	return b ? gcd(b, a % b) : a;
}

static void count_points(struct candidate *candidates, size_t count)
{
	double heaviest = 0;
	uint32_t divisor = 0;
	bool whole = true;

	for (size_t i = 0; i < count; i++) {
		heaviest = fmax(heaviest, candidates[i].weight);
		whole &= candidates[i].weight == candidates[i].configured || !candidates[i].weight;
	}
	for (size_t i = 0; i < count; i++) {
		double weight = candidates[i].weight;

		candidates[i].points = whole || !weight
					       ? weight
					       : fmax(round(weight / heaviest * FINEST_POINTS), 1);
		divisor = gcd(divisor, candidates[i].points);
	}
	for (size_t i = 0; divisor && i < count; i++)
		candidates[i].points /= divisor;
}

static uint32_t tier_of(const struct candidate *candidate)
{
	return candidate->backup ? 1 + candidate->backup_rank : 0;
}

/* The first tier after `after` that has a backend which can serve, or UINT32_MAX. */
static uint32_t next_tier(const struct candidate *candidates, size_t count, int64_t after)
{
	uint32_t tier = UINT32_MAX;

	for (size_t i = 0; i < count; i++) {
		if (candidates[i].usable && candidates[i].configured &&
		    tier_of(&candidates[i]) > after)
			tier = MIN(tier, tier_of(&candidates[i]));
	}
	return tier;
}

void weights_decide(struct candidate *candidates, size_t count)
{
	uint32_t tier = next_tier(candidates, count, -1);

	for (size_t i = 0; i < count; i++) {
		struct candidate *candidate = &candidates[i];
		bool serves = candidate->usable && tier_of(candidate) == tier;

		candidate->weight =
			serves ? candidate->configured * candidate->capacity * candidate->ramp : 0;
	}
	count_points(candidates, count);
}

/*
 * Coprime to the total, so that a round visits every point once; near its golden section, so that
 * any run of flows, however short, is spread evenly over the points.
 */
static uint64_t phase_step(uint32_t total)
{
	uint32_t points = lround(total * GOLDEN_FRACTION);

	while (gcd(points, total) != 1)
		points++;
	return ((unsigned __int128)points << 64) / total;
}

struct lb_schedule weights_schedule(const struct candidate *candidates, size_t count,
				    struct lb_share *shares)
{
	uint32_t standby = next_tier(candidates, count, next_tier(candidates, count, -1));
	struct lb_schedule schedule = {};

	for (size_t i = 0; i < count; i++) {
		if (!candidates[i].points)
			continue;
		schedule.total += candidates[i].points;
		shares[schedule.share_count++] =
			(struct lb_share){ schedule.total, candidates[i].id };
	}
	for (size_t i = 0; i < count; i++) {
		const struct candidate *spare = &candidates[i];

		if (tier_of(spare) == standby && spare->usable && spare->configured &&
		    !spare->points)
			shares[schedule.share_count + schedule.standby_count++] =
				(struct lb_share){ schedule.total, spare->id };
	}
	if (schedule.total)
		schedule.step = phase_step(schedule.total);
	return schedule;
}

/* A backend's walk over the slots, which visits each once, since their number is a prime. */
struct walker {
	const struct candidate *candidate;
	uint32_t slot, stride;
	uint32_t credit;
};

static struct walker walker_for(const struct candidate *candidate)
{
	uint64_t hash = candidate->endpoint.port;

	for (int i = 0; i < 4; i++)
		hash = lb_mix(hash +
			      0x9e3779b97f4a7c15 * ntohl(candidate->endpoint.address.words[i]));
	return (struct walker){ candidate, (hash >> 32) % LB_MAGLEV_SLOTS,
				.stride = (uint32_t)hash % (LB_MAGLEV_SLOTS - 1) + 1 };
}

static int compare_walkers(const void *left, const void *right)
{
	const struct walker *a = left, *b = right;

	return endpoint_compare(&a->candidate->endpoint, &b->candidate->endpoint);
}

static void take_slot(struct walker *walker, uint16_t *slots)
{
	while (slots[walker->slot]) {
		walker->slot += walker->stride;
		walker->slot -= walker->slot >= LB_MAGLEV_SLOTS ? LB_MAGLEV_SLOTS : 0;
	}
	slots[walker->slot] = walker->candidate->id;
}

int weights_maglev(const struct candidate *candidates, size_t count, uint16_t *slots)
{
	CLEANUP(free) struct walker *walkers = calloc(count + 1, sizeof(*walkers));
	uint32_t heaviest = 0, filled = 0;
	size_t walker_count = 0;

	if (!walkers)
		return -ENOMEM;
	memset(slots, 0, LB_MAGLEV_SLOTS * sizeof(*slots));
	for (size_t i = 0; i < count; i++) {
		if (candidates[i].points)
			walkers[walker_count++] = walker_for(&candidates[i]);
		heaviest = MAX(heaviest, candidates[i].points);
	}
	qsort(walkers, walker_count, sizeof(*walkers), compare_walkers);
	/* The heaviest takes a slot in each round, and the others as their credit allows. */
	while (walker_count && filled < LB_MAGLEV_SLOTS) {
		for (size_t i = 0; i < walker_count && filled < LB_MAGLEV_SLOTS; i++) {
			walkers[i].credit += walkers[i].candidate->points;
			if (walkers[i].credit < heaviest)
				continue;
			walkers[i].credit -= heaviest;
			take_slot(&walkers[i], slots);
			filled++;
		}
	}
	return 0;
}

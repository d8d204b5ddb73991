/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * From what is known of backends to their weights, and from weights to schedules. Pure functions.
 */
#pragma once

#include "bpf/lb/layout.h"
#include "common/net/address.h"

struct candidate {
	struct endpoint endpoint;
	uint16_t id;
	uint32_t configured;
	bool backup;
	uint32_t backup_rank;
	bool usable;	 /* neither down nor drained */
	double capacity; /* free cores, or 1 */
	double ramp;	 /* from 0 to 1 during slow start, else 1 */

	double weight;	 /* set by weights_decide(); 0 takes no new flows */
	uint32_t points; /* the same as a whole number, in lowest terms */
};

/* How far a slow start has come. */
double weights_ramp(uint64_t start_ns, uint64_t length_ns, uint64_t now_ns);

/*
 * Backups serve only while no other backend can, and then those of the lowest rank. Whole weights
 * are kept exact.
 */
void weights_decide(struct candidate *candidates, size_t count);

/* Writes a share for each candidate that has points, and then for each backup that is next in line.
 * The schedule's first_share is left 0. */
struct lb_schedule weights_schedule(const struct candidate *candidates, size_t count,
				    struct lb_share *shares);

/*
 * Fills LB_MAGLEV_SLOTS slots with ids, or with 0 if no candidate has points. The choice of
 * endpoint for a slot depends only on the endpoints and their points, and must never change between
 * releases.
 */
int weights_maglev(const struct candidate *candidates, size_t count, uint16_t *slots);

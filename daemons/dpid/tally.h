/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Running totals by protocol, by address and by host name, in bounded memory: a full table forgets
 * its smaller entries. One thread at a time.
 */
#pragma once

#include "flow.h"
#include "support/json.h"

struct tally;

enum tally_kind {
	TALLY_PROTOCOLS,
	TALLY_HOSTS,
	TALLY_NAMES,
	TALLY_KINDS,
};

struct tally_sum {
	uint64_t flows, packets, bytes;
	uint64_t active_flows;
	double bytes_per_second;
};

struct tally *tally_new(bool by_host);
void tally_free(struct tally *tally);
DEFINE_CLEANUP(struct tally *, tally_free)

/* Adds `sum` to each entry that the flow belongs to. */
void tally_add(struct tally *tally, const struct flow *flow, const struct tally_sum *sum);
void tally_merge(struct tally *tally, const struct tally *other);

/* An array of up to `limit` entries: the fastest first, then the largest. */
json_t *tally_json(const struct tally *tally, enum tally_kind kind, size_t limit,
		   const struct inspector *names);

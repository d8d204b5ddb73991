/* SPDX-License-Identifier: BSD-2-Clause */
/* A layout's keys, grouped by class, and its rates in words. */
#pragma once

#include "layout.h"
#include "support/units.h"

struct roster {
	struct shape_key *keys; /* by class, then sorted */
	uint32_t class_slots;
	uint32_t starts[]; /* by class id, and one more */
};

/* NULL if out of memory. */
struct roster *roster_new(const struct layout *layout);
void roster_free(struct roster *roster);
DEFINE_CLEANUP(struct roster *, roster_free)

/* Points `keys` at those of a class, and returns how many there are. */
size_t roster_keys(const struct roster *roster, uint32_t id, const struct shape_key **keys);

struct units_text limit_text(uint64_t bps);

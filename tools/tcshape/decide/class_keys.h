/* SPDX-License-Identifier: BSD-2-Clause */
/* A plan's keys, grouped by class, and its rates in words. */
#pragma once

#include "decide/plan.h"
#include "common/config/units.h"

struct class_keys {
	struct shape_key *keys; /* by class, then sorted */
	uint32_t class_slots;
	uint32_t starts[]; /* by class id, and one more */
};

/* NULL if out of memory. */
struct class_keys *class_keys_new(const struct plan *plan);
void class_keys_free(struct class_keys *class_keys);
DEFINE_CLEANUP(struct class_keys *, class_keys_free)

/* Points `keys` at those of a class, and returns how many there are. */
size_t class_keys_of(const struct class_keys *class_keys, uint32_t id,
		     const struct shape_key **keys);

struct units_text limit_text(uint64_t bps);

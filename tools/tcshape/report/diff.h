/* SPDX-License-Identifier: BSD-2-Clause */
/* The difference between two plans of an interface, for people. */
#pragma once

#include "decide/plan.h"

struct diff {
	size_t added, changed, removed;
};

/* Counts the classes that differ and, unless `out` is NULL, prints a line for each. */
int diff_plans(const char *interface, const struct plan *before, const struct plan *after,
	       FILE *out, struct diff *diff);

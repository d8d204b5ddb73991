/* SPDX-License-Identifier: BSD-2-Clause */
/* What changed between two reports by more than their noise. */
#pragma once

#include "analyse/results.h"

struct change {
	const struct row *row;
	const char *measure; /* "host", "guest", "ratio" or "score" */
	struct estimate before;
	struct estimate after;
	struct estimate ratio; /* after over before */
	enum verdict verdict;
};

/* It borrows from the two results. */
struct comparison {
	const struct results *a;
	const struct results *b;
	size_t count;
	struct change changes[3 * ROWS_MAX];
};

int compare(const struct results *a, const struct results *b, struct comparison *comparison,
	    struct error *error);

/* Warnings that the two reports were not made alike. Appends strings. */
void comparison_caveats(const struct comparison *comparison, json_t *lines);
json_t *comparison_to_json(const struct comparison *comparison);

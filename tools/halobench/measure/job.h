/* SPDX-License-Identifier: BSD-2-Clause */
/* What the commands that time the software share: their settings, and the form of their results. */
#pragma once

#include "options.h"
#include "common/report/fields.h"
#include "measure/measure.h"

#include <vnf/simd.h>

#define JOB_MAX_NUMBERS 64

/* In ascending order. */
struct numbers {
	uint64_t values[JOB_MAX_NUMBERS];
	size_t count;
};

struct job {
	const struct options *options;
	enum vnf_simd simd;
	uint64_t seed, rounds, key_size, cache_entries;
	struct numbers entries, fills, tuples;
	json_t *rows;
};

/* Calls `work`, prints the rows that it added, if any, and returns the exit status. */
int job_run(const struct options *options, int (*work)(const struct job *job, struct error *error),
	    const struct field *fields);

/* Takes over the reference. */
void job_add_row(const struct job *job, json_t *row);

/* To what a measurement can tell: two decimals in JSON, and one in a column. */
double job_round(double value);
field_format field_tenths;

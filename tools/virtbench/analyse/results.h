/* SPDX-License-Identifier: BSD-2-Clause */
/* What a run has measured so far, and its stored form. */
#pragma once

#include "config/layouts.h"
#include "analyse/stats.h"
#include "common/array.h"
#include "common/report/json.h"

#define RESULTS_VERSION 1
#define ROWS_MAX 32

enum run_kind {
	RUN_PROBES,
	RUN_HOST_ONLY,
	RUN_MATRIX
};

/* A probe, or in a matrix a layout. With --host-only, `guest` is the host's second series. */
struct row {
	char id[64];
	char title[128];
	char unit[16];
	struct series host;
	struct series guest;
	const struct probe *probe; /* NULL in results read from a file */
	struct layout layout;
};

struct results {
	enum run_kind kind;
	char started[32];
	unsigned int seconds;
	unsigned int repeats;
	bool complete;
	struct error failure; /* why not, once that is known */
	json_t *host;	      /* objects of strings */
	json_t *guest;
	json_t *notes;	  /* strings: what was skipped, and what to bear in mind */
	json_t *commands; /* strings: how to apply a matrix's best layout */
	size_t row_count;
	struct row rows[ROWS_MAX];
};

struct results results_new(enum run_kind kind);
void results_clear(struct results *results);

struct row *results_add_row(struct results *results, const char *id, const char *title,
			    const char *unit);
const struct row *results_find(const struct results *results, const char *id);
bool results_have_samples(const struct results *results);
bool results_are_emulated(const struct results *results);

/* Guest over host. */
struct estimate row_ratio(const struct row *row);
/* The geometric mean of the two rates: a layout cannot win by starving one side. */
struct series row_scores(const struct row *row);
struct estimate row_score(const struct row *row);

/* Stores foreign text, cut short and made printable. Empty text is left out. */
void facts_set(json_t *facts, const char *key, const char *text);
/* Appends printable text to an array of strings. */
PRINTF(2, 3) void lines_add(json_t *lines, const char *format, ...);

/* Sets "value", "low" and "high" in a new object, with null for what is not known. */
json_t *estimate_to_json(struct estimate estimate);
json_t *results_to_json(const struct results *results);
/* Reads the samples and the facts into new results; all else follows from those. */
int results_load(const char *path, struct results *results, struct error *error);

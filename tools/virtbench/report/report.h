/* SPDX-License-Identifier: BSD-2-Clause */
/* A report in words, the same for the terminal and for HTML. All its text is printable. */
#pragma once

#include "analyse/compare.h"
#include "report/format.h"

/* The JSON members are arrays of strings, but for `facts`, an object of such objects. */
struct report {
	char title[320];
	json_t *facts;
	json_t *warnings;
	const char *headings; /* as for columns_new() */
	json_t *cells;	      /* row after row */
	json_t *notes;
	json_t *findings;
	json_t *commands;
};

struct report report_of_results(const struct results *results);
struct report report_of_comparison(const struct comparison *comparison);
void report_clear(struct report *page);
#define PAGE __attribute__((cleanup(report_clear))) struct report

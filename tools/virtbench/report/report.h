/* SPDX-License-Identifier: BSD-2-Clause */
/* A report in words, and its two forms: plain text and HTML. All its text is printable. */
#pragma once

#include "analyse/compare.h"
#include "analyse/recommend.h"

/* Returned by value, so that it can stand in a printf call. It is "-" for NAN. */
struct number_text {
	char text[64];
};

struct number_text format_rate(double rate, const char *unit); /* "1.25 Gbit/s" */
struct number_text format_share(double ratio);		       /* "97.5%" */
struct number_text format_change(double ratio);		       /* "-2.5%" */

/* The JSON members are arrays of strings, but for `facts`, an object of such objects. */
struct report {
	const struct results *results; /* borrowed; one of these two is NULL */
	const struct comparison *comparison;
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
void report_clear(struct report *report);

int terminal_print(const struct report *report, FILE *out);

/* One file, with no script and nothing to fetch. */
void html_write(const struct report *report, FILE *out);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Rates and ratios as text. */
#pragma once

/* Returned by value, so that they can stand in a printf call. Each is "-" for NAN. */
struct figure {
	char text[64];
};

struct figure figure_rate(double rate, const char *unit); /* "1.25 Gbit/s" */
struct figure figure_share(double ratio);		  /* "97.5%" */
struct figure figure_change(double ratio);		  /* "-2.5%" */

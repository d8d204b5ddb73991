/* SPDX-License-Identifier: BSD-2-Clause */
/* Rates and ratios as text. */
#pragma once

/* Returned by value, so that they can stand in a printf call. Each is "-" for NAN. */
struct format {
	char text[64];
};

struct format format_rate(double rate, const char *unit); /* "1.25 Gbit/s" */
struct format format_share(double ratio);		  /* "97.5%" */
struct format format_change(double ratio);		  /* "-2.5%" */

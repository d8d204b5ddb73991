/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Numbers, times, rates and keywords, to and from text. Errors quote the value and what is allowed.
 * strtoul() and strtod() alone would take "-1", "nan" and "1e3", and read "010" as 8 or "0x10" as
 * 0.
 */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <vnf/kernel.h>

#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL

/* Decimal, or hexadecimal after "0x". Thousands may be grouped as 1_000 or 1,000,000. */
int units_parse_uint(const char *text, uint64_t min, uint64_t max, uint64_t *value,
		     struct error *error);
/* A packet mark of at least `min`, as VALUE or VALUE/MASK. Cuts `text` up. */
int units_parse_mark(char *text, uint32_t min, uint32_t *mark, uint32_t *mask, struct error *error);
/* A plain decimal fraction, such as 0.8. */
int units_parse_real(const char *text, double min, double max, double *value, struct error *error);
/* A number and one of us, ms, s, m, h, d or their longer names. Only 0 needs no unit. */
int units_parse_duration(const char *text, uint64_t min_ns, uint64_t max_ns, uint64_t *ns,
			 struct error *error);
/*
 * A number and bit, kbit, mbit, gbit or tbit (powers of 1000; "/s" may follow), as bit/s. A bare
 * number counts in units of bare_bps, and is refused if that is 0.
 */
int units_parse_rate(const char *text, uint64_t bare_bps, uint64_t *bps, struct error *error);
/* yes, true, on, 1; no, false, off, 0 */
int units_parse_bool(const char *text, bool *value, struct error *error);
/* The index of `text` in the NULL-terminated list, whatever its letter case. */
int units_parse_keyword(const char *text, const char *const *keywords, struct error *error);

/* Returned by value, so that units_bytes(n).text can stand in a printf call. */
struct units_text {
	char text[32];
};

struct units_text units_bytes(uint64_t bytes); /* "1.5 MiB" */
struct units_text units_rate(uint64_t bps);    /* "20 Mbit/s" */
struct units_text units_duration(uint64_t ns); /* "2.5s" */

/* The suite has one clock, that of its datapaths. Do not hand its times to a timer or to systemd.
 */
#define units_now_ns vnf_now_ns

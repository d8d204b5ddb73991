// SPDX-License-Identifier: BSD-2-Clause
#include "common/config/units.h"

#include "common/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#define DIGITS "0123456789"

struct unit {
	const char *names; /* the first is for output; spaces separate them */
	uint64_t factor;
};

static const struct unit time_units[] = {
	{ "us usec", 1000 },
	{ "ms msec", NS_PER_MS },
	{ "s sec secs second seconds", NS_PER_S },
	{ "m min mins minute minutes", 60 * NS_PER_S },
	{ "h hour hours", 3600 * NS_PER_S },
	{ "d day days", 86400 * NS_PER_S },
	{},
};

/* No "mbps": tc reads that as bytes, and most people as bits. */
static const struct unit rate_units[] = {
	{ "bit/s bit", 1 },
	{ "kbit/s kbit", 1000 },
	{ "Mbit/s Mbit", 1000000 },
	{ "Gbit/s Gbit", 1000000000 },
	{ "Tbit/s Tbit", 1000000000000 },
	{},
};

static const struct unit byte_units[] = {
	{ "B", 1 },
	{ "KiB", 1ULL << 10 },
	{ "MiB", 1ULL << 20 },
	{ "GiB", 1ULL << 30 },
	{ "TiB", 1ULL << 40 },
	{},
};

static bool read_decimal(const char *text, uint64_t *value)
{
	size_t lead = strspn(text, DIGITS);

	*value = 0;
	for (const char *at = text; *at; at++) {
		if (*at == ',' || *at == '_') {
			if (lead > 3 || *text == '0' || strspn(at + 1, DIGITS) != 3)
				return false;
		} else if (!isdigit((unsigned char)*at) ||
			   __builtin_mul_overflow(*value, 10, value) ||
			   __builtin_add_overflow(*value, *at - '0', value)) {
			return false;
		}
	}
	return lead > 0;
}

static bool read_hex(const char *digits, uint64_t *value)
{
	size_t length = strspn(digits, DIGITS "abcdefABCDEF");

	*value = strtoull(digits, NULL, 16);
	return length > 0 && length <= 16 && !digits[length];
}

int units_parse_uint(const char *text, uint64_t min, uint64_t max, uint64_t *value,
		     struct error *error)
{
	uint64_t number;
	bool valid = strncasecmp(text, "0x", 2) == 0 ? read_hex(text + 2, &number)
						     : read_decimal(text, &number);

	if (!valid || number < min || number > max)
		return error_set(error, EINVAL,
				 "\"%.100s\" is not a whole number from %" PRIu64 " to %" PRIu64,
				 text, min, max);
	*value = number;
	return 0;
}

int units_parse_mark(char *text, uint32_t min, uint32_t *mark, uint32_t *mask, struct error *error)
{
	const char *value = text_trim(strsep(&text, "/"));
	uint64_t number, bits = UINT32_MAX;

	if (units_parse_uint(value, min, UINT32_MAX, &number, error) < 0 ||
	    (text && units_parse_uint(text_trim(text), 1, UINT32_MAX, &bits, error) < 0))
		return -EINVAL;
	if (number & ~bits)
		return error_set(error, EINVAL, "%s has bits outside its mask", value);
	*mark = number;
	*mask = bits;
	return 0;
}

/* Reads digits with an optional fraction. Returns what follows them and any spaces, or NULL. */
static const char *read_real(const char *text, double *value)
{
	size_t length = strspn(text, DIGITS ".");
	char *end;

	*value = strtod(text, &end);
	if (!length || end != text + length)
		return NULL;
	return end + text_span_blank(end);
}

int units_parse_real(const char *text, double min, double max, double *value, struct error *error)
{
	double number;
	const char *rest = read_real(text, &number);

	if (!rest || *rest || number < min || number > max)
		return error_set(error, EINVAL, "\"%.100s\" is not a number from %g to %g", text,
				 min, max);
	*value = number;
	return 0;
}

static bool read_quantity(const char *text, const struct unit *units, uint64_t bare_factor,
			  uint64_t *value)
{
	double number;
	const char *unit = read_real(text, &number);

	if (!unit)
		return false;

	while (units->names && !text_has_word(units->names, unit))
		units++;

	double factor = *unit ? units->factor : bare_factor;

	if ((factor == 0 && (*unit || number != 0)) || number * factor >= 0x1p63)
		return false;
	*value = llround(number * factor);
	return true;
}

int units_parse_duration(const char *text, uint64_t min_ns, uint64_t max_ns, uint64_t *ns,
			 struct error *error)
{
	uint64_t value;

	if (!read_quantity(text, time_units, 0, &value) || value < min_ns || value > max_ns)
		return error_set(
			error, EINVAL,
			"\"%.100s\" is not a time from %s to %s, with a unit (ms, s, m, h, d)",
			text, units_duration(min_ns).text, units_duration(max_ns).text);
	*ns = value;
	return 0;
}

int units_parse_rate(const char *text, uint64_t bare_bps, uint64_t *bps, struct error *error)
{
	if (!read_quantity(text, rate_units, bare_bps, bps))
		return error_set(error, EINVAL,
				 "\"%.100s\" is not a rate such as 500kbit, 20mbit or 1.5gbit",
				 text);
	return 0;
}

int units_parse_bool(const char *text, bool *value, struct error *error)
{
	static const char *const words[] = { "no", "yes", "false", "true", "off",
					     "on", "0",	  "1",	   NULL };
	int index = units_parse_keyword(text, words, error);

	if (index < 0)
		return error_set(error, EINVAL, "\"%.100s\" is not yes or no", text);
	*value = index % 2;
	return 0;
}

int units_parse_keyword(const char *text, const char *const *keywords, struct error *error)
{
	char allowed[512] = "";

	for (int i = 0; keywords[i]; i++) {
		if (strcasecmp(text, keywords[i]) == 0)
			return i;
		text_append(allowed, sizeof(allowed), "%s%s", i ? ", " : "", keywords[i]);
	}
	return error_set(error, EINVAL, "\"%.100s\" is not one of: %s", text, allowed);
}

static struct units_text format_quantity(uint64_t value, const struct unit *unit, const char *gap)
{
	struct units_text out;

	while (unit[1].names && value >= unit[1].factor)
		unit++;

	double number = (double)value / unit->factor;
	double steps = number < 10 ? 100 : 10;

	snprintf(out.text, sizeof(out.text), "%.10g%s%.*s", round(number * steps) / steps, gap,
		 (int)strcspn(unit->names, " "), unit->names);
	return out;
}

struct units_text units_bytes(uint64_t bytes)
{
	return format_quantity(bytes, byte_units, " ");
}

struct units_text units_rate(uint64_t bps)
{
	return format_quantity(bps, rate_units, " ");
}

struct units_text units_duration(uint64_t ns)
{
	return ns ? format_quantity(ns, time_units, "") : (struct units_text){ "0s" };
}

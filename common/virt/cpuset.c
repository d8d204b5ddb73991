// SPDX-License-Identifier: BSD-2-Clause
#include "common/virt/cpuset.h"

#include "common/text.h"
#include "common/sysfs.h"

#include <ctype.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>

static bool in_range(int cpu)
{
	return cpu >= 0 && cpu < CPUSET_MAX;
}

void cpuset_add(struct cpuset *set, int cpu)
{
	if (in_range(cpu))
		set->bytes[cpu / 8] |= 1U << cpu % 8;
}

void cpuset_remove(struct cpuset *set, int cpu)
{
	if (in_range(cpu))
		set->bytes[cpu / 8] &= ~(1U << cpu % 8);
}

bool cpuset_has(const struct cpuset *set, int cpu)
{
	return in_range(cpu) && set->bytes[cpu / 8] >> cpu % 8 & 1;
}

int cpuset_count(const struct cpuset *set)
{
	int count = 0;

	for (size_t i = 0; i < sizeof(set->bytes); i++) {
		if (set->bytes[i])
			count += __builtin_popcount(set->bytes[i]);
	}
	return count;
}

int cpuset_next(const struct cpuset *set, int from)
{
	for (int cpu = MAX(from, 0); cpu < CPUSET_MAX; cpu = (cpu | 7) + 1) {
		unsigned int rest = set->bytes[cpu / 8] >> cpu % 8;

		if (rest)
			return cpu + __builtin_ctz(rest);
	}
	return -1;
}

void cpuset_and(struct cpuset *set, const struct cpuset *other)
{
	for (size_t i = 0; i < sizeof(set->bytes); i++)
		set->bytes[i] &= other->bytes[i];
}

void cpuset_or(struct cpuset *set, const struct cpuset *other)
{
	for (size_t i = 0; i < sizeof(set->bytes); i++)
		set->bytes[i] |= other->bytes[i];
}

void cpuset_subtract(struct cpuset *set, const struct cpuset *other)
{
	for (size_t i = 0; i < sizeof(set->bytes); i++)
		set->bytes[i] &= ~other->bytes[i];
}

bool cpuset_is_empty(const struct cpuset *set)
{
	static const struct cpuset empty;

	return cpuset_equal(set, &empty);
}

bool cpuset_equal(const struct cpuset *a, const struct cpuset *b)
{
	return memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

bool cpuset_covers(const struct cpuset *set, const struct cpuset *part)
{
	struct cpuset rest = *part;

	cpuset_subtract(&rest, set);
	return cpuset_is_empty(&rest);
}

static const char *skip_space(const char *at)
{
	return at + text_span_blank(at);
}

/* Returns -1 unless a number in range stands at the cursor. */
static int take_number(const char **at)
{
	char *end;

	*at = skip_space(*at);
	if (!isdigit((unsigned char)**at))
		return -1;

	unsigned long number = strtoul(*at, &end, 10);

	*at = skip_space(end);
	return number < CPUSET_MAX ? (int)number : -1;
}

static bool take_range(const char **at, struct cpuset *set)
{
	bool excluded = **at == '^';

	*at += excluded;

	int first = take_number(at), last = first;

	if (**at == '-') {
		++*at;
		last = take_number(at);
	}
	if (first < 0 || last < first)
		return false;
	for (int cpu = first; cpu <= last; cpu++)
		(excluded ? cpuset_remove : cpuset_add)(set, cpu);
	if (**at == ',')
		*at = skip_space(*at + 1);
	return true;
}

int cpuset_parse(const char *text, struct cpuset *set, struct error *error)
{
	struct cpuset parsed = { 0 };

	for (const char *at = skip_space(text); *at;) {
		if (!take_range(&at, &parsed))
			return error_set(
				error, EINVAL,
				"\"%.64s\" is not a list such as 0-3,8 of numbers below %d", text,
				CPUSET_MAX);
	}
	*set = parsed;
	return 0;
}

int cpuset_read(struct cpuset *set, const char *path_format, ...)
{
	struct cpuset_text list;
	struct error ignored;
	char path[PATH_MAX];
	va_list args;

	va_start(args, path_format);
	vsnprintf(path, sizeof(path), path_format, args);
	va_end(args);
	return sysfs_read(list.text, sizeof(list.text), "%s", path)
		       ?: cpuset_parse(list.text, set, &ignored);
}

int cpuset_parse_mask(const char *text, struct cpuset *set, struct error *error)
{
	struct cpuset parsed = { 0 };
	int bit = 0;

	for (size_t i = strlen(text); i-- > 0;) {
		int letter = tolower((unsigned char)text[i]);

		if (letter == ',' || isspace(letter))
			continue;
		if (!isxdigit(letter) || (bit >= CPUSET_MAX && letter != '0'))
			return error_set(error, EINVAL,
					 "\"%.64s\" is not a mask of at most %d CPUs", text,
					 CPUSET_MAX);
		if (bit < CPUSET_MAX)
			parsed.bytes[bit / 8] |=
				(isdigit(letter) ? letter - '0' : letter - 'a' + 10) << bit % 8;
		bit += 4;
	}
	*set = parsed;
	return 0;
}

struct cpuset_text cpuset_text(const struct cpuset *set)
{
	struct cpuset_text out;
	char *at = out.text;

	*at = '\0';
	for (int first = cpuset_next(set, 0), last; first >= 0;
	     first = cpuset_next(set, last + 1)) {
		for (last = first; cpuset_has(set, last + 1);)
			last++;
		at += sprintf(at, "%s%d", at == out.text ? "" : ",", first);
		if (last > first)
			at += sprintf(at, "-%d", last);
	}
	return out;
}

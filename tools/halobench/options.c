// SPDX-License-Identifier: BSD-2-Clause
#include "options.h"

#include <inttypes.h>
#include <string.h>

#include "workload/measure.h"
#include "common/text.h"
#include "common/config/units.h"

static int parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *value,
			struct error *error)
{
	uint64_t exponent;

	if (strncmp(text, "2^", 2))
		return units_parse_uint(text, min, max, value, error);
	if (units_parse_uint(text + 2, 0, 63, &exponent, error) || UINT64_C(1) << exponent < min ||
	    UINT64_C(1) << exponent > max)
		return error_set(error, EINVAL,
				 "\"%s\" is not a number from %" PRIu64 " to %" PRIu64, text, min,
				 max);
	*value = UINT64_C(1) << exponent;
	return 0;
}

int options_number(const char *name, const char *text, uint64_t min, uint64_t max, uint64_t *value,
		   struct error *error)
{
	int err = text ? parse_number(text, min, max, value, error) : 0;

	return err ? error_prefix(error, err, "--%s", name) : 0;
}

static int compare_numbers(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

int options_numbers(const char *name, const char *text, uint64_t min, uint64_t max,
		    struct numbers *numbers, struct error *error)
{
	if (!text)
		return 0;

	CLEANUP(free) char *copy = strdup(text);

	if (!copy)
		return error_no_memory(error);
	numbers->count = 0;
	for (char *rest = copy; rest;) {
		char *item = text_trim(strsep(&rest, ","));

		if (numbers->count == OPTIONS_MAX_NUMBERS)
			return error_set(error, E2BIG, "--%s takes at most %d numbers", name,
					 OPTIONS_MAX_NUMBERS);
		/* Or else 1,024 would quietly mean 1 and 24. */
		if (item[0] == '0' && item[1] >= '0' && item[1] <= '9')
			return error_set(error, EINVAL,
					 "--%s: commas separate numbers, so write 1024 for 1,024",
					 name);

		int err = options_number(name, item, min, max, &numbers->values[numbers->count++],
					 error);

		if (err)
			return err;
	}
	qsort(numbers->values, numbers->count, sizeof(*numbers->values), compare_numbers);
	return 0;
}

static int parse_simd(const char *text, enum vnf_simd *simd, struct error *error)
{
	const char *names[VNF_SIMD_AVX512 + 2];

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		names[i] = vnf_simd_name(i);

	int index = text ? units_parse_keyword(text, names, error) : VNF_SIMD_AUTO;

	if (index < 0)
		return error_prefix(error, index, "--simd");
	if (!vnf_simd_supported(index))
		return error_set(error, ENOTSUP, "--simd: this CPU lacks %s", names[index]);
	*simd = index;
	return 0;
}

int options_settings(const struct options *options, struct settings *settings, struct error *error)
{
	*settings = (struct settings){ .seed = 1, .rounds = options->quick ? 1 : 5 };
	return parse_simd(options->simd, &settings->simd, error) ?:
	       options_number("seed", options->seed, 1, UINT32_MAX, &settings->seed, error) ?:
	       options_number("rounds", options->rounds, 1, MEASURE_MAX_ROUNDS, &settings->rounds, error);
}

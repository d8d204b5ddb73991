// SPDX-License-Identifier: BSD-2-Clause
#include "measure/job.h"

#include "require.h"
#include "common/config/units.h"
#include "common/text.h"
#include "workload/flows.h"
#include "workload/rules.h"

#include <inttypes.h>
#include <math.h>

#define MAX_ENTRIES (UINT64_C(1) << 30)

/* A number may be written as 2^N. */
static int parse_number(const char *name, const char *text, uint64_t min, uint64_t max,
			uint64_t *value, struct error *error)
{
	uint64_t exponent = 0;

	if (strncmp(text, "2^", 2)) {
		if (units_parse_uint(text, min, max, value, error))
			return error_prefix(error, EINVAL, "%s", name);
		return 0;
	}
	if (units_parse_uint(text + 2, 0, 63, &exponent, error) ||
	    (*value = UINT64_C(1) << exponent) < min || *value > max)
		return error_set(error, EINVAL,
				 "%s: \"%s\" is not a number from %" PRIu64 " to %" PRIu64, name,
				 text, min, max);
	return 0;
}

static int compare_numbers(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

static int parse_list(const char *name, const char *text, uint64_t max, struct numbers *numbers,
		      struct error *error)
{
	for (char *rest = strdupa(text); rest;) {
		char *item = text_trim(strsep(&rest, ","));

		if (numbers->count == JOB_MAX_NUMBERS)
			return error_set(error, E2BIG, "%s takes at most %d numbers", name,
					 JOB_MAX_NUMBERS);
		/* Or else 1,024 would quietly mean 1 and 24. */
		if (item[0] == '0' && item[1] >= '0' && item[1] <= '9')
			return error_set(error, EINVAL,
					 "%s: commas separate numbers, so write 1024 for 1,024",
					 name);
		if (parse_number(name, item, 1, max, &numbers->values[numbers->count++], error))
			return -EINVAL;
	}
	qsort(numbers->values, numbers->count, sizeof(*numbers->values), compare_numbers);
	return 0;
}

static int parse_simd(const char *text, enum vnf_simd *simd, struct error *error)
{
	const char *names[VNF_SIMD_AVX512 + 2];

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		names[i] = vnf_simd_name(i);

	int index = units_parse_keyword(text, names, error);

	if (index < 0)
		return error_prefix(error, index, "--simd");
	if (!vnf_simd_supported(index))
		return error_set(error, ENOTSUP, "--simd: this CPU lacks %s", names[index]);
	*simd = index;
	return 0;
}

static bool parse_job(const struct options *given, struct job *job, struct error *error)
{
	char sizes[256] = "2^3";

	for (int bits = 4; bits <= 24; bits++)
		if (!given->quick || bits == 8 || bits == 13 || bits == 18)
			text_append(sizes, sizeof(sizes), ",2^%d", bits);
	return !(parse_simd(given->simd ?: "auto", &job->simd, error) ||
		 parse_number("--seed", given->seed ?: "1", 1, UINT32_MAX, &job->seed, error) ||
		 parse_number("--rounds", given->rounds ?: (given->quick ? "1" : "5"), 1,
			      MEASURE_MAX_ROUNDS, &job->rounds, error) ||
		 parse_list("--entries", given->entries ?: sizes, MAX_ENTRIES, &job->entries,
			    error) ||
		 parse_list("--fill", given->fill ?: "25,50,75,90", 100, &job->fills, error) ||
		 parse_number("--key-size", given->key_size ?: "16", FLOWS_MIN_KEY_SIZE,
			      VNF_TABLE_MAX_KEY_SIZE, &job->key_size, error) ||
		 parse_list("--tuples", given->tuples ?: "5,10,15,20", RULES_MAX_TUPLES,
			    &job->tuples, error) ||
		 parse_number("--cache", given->cache ?: "8192", 1,
			      VNF_CLASSIFIER_MAX_CACHE_ENTRIES, &job->cache_entries, error));
}

void job_add_row(const struct job *job, json_t *row)
{
	require(json_array_append_new(job->rows, row) ? -ENOMEM : 0, "keep the results");
}

double job_round(double value)
{
	return round(value * 100) / 100;
}

void field_tenths(FILE *out, const json_t *value, UNUSED const json_t *object)
{
	fprintf(out, "%.1f", json_number_value(value));
}

static int print_rows(const struct job *job, const struct field *fields)
{
	json_auto_t *all = json_pack("{s:s, s:i, s:O}", "source", "measured in software", "burst",
				     MEASURE_BURST, "results", job->rows);

	if (job->options->json)
		return json_print(all, stdout);
	printf("Nanoseconds an operation, measured in software on the %s path; bursts of %d.\n\n",
	       json_get_text(json_array_get(job->rows, 0), "simd"), MEASURE_BURST);
	return fields_print(fields, job->rows, stdout);
}

int job_run(const struct options *options, int (*work)(const struct job *job, struct error *error),
	    const struct field *fields)
{
	json_auto_t *rows = json_array();
	struct job job = { options, .rows = rows };
	struct error error;

	if (!parse_job(options, &job, &error))
		return cli_misuse("%s", error.text);

	int err = work(&job, &error);

	measure_progress(NULL);
	if (err)
		return log_failure(&error);
	if (json_array_size(rows))
		require(print_rows(&job, fields), "print the results");
	return EXIT_SUCCESS;
}

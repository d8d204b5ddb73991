// SPDX-License-Identifier: BSD-2-Clause
#include "report/timings.h"

#include <string.h>

#include "workload/measure.h"
#include "common/report/columns.h"
#include "common/log.h"
#include "common/config/units.h"

int timings_add(json_t *rows, json_t *row, struct error *error)
{
	return json_array_append_new(rows, row) ? error_no_memory(error) : 0;
}

double timings_round_ns(double ns)
{
	return (double)(uint64_t)(ns * 100 + 0.5) / 100;
}

static void add_cell(struct columns *columns, const char *field, const json_t *value)
{
	if (json_is_string(value))
		columns_add(columns, "%s", json_string_value(value));
	else if (json_is_real(value))
		columns_add(columns, "%.1f", json_real_value(value));
	else if (strstr(field, "_bytes"))
		columns_add(columns, "%s", units_bytes(json_integer_value(value)).text);
	else
		columns_add(columns, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
}

static int print_table(const json_t *rows, const char *headings, const char *const *fields)
{
	CLEANUP(columns_free) struct columns *columns = columns_new(headings);

	for (size_t i = 0; i < json_array_size(rows); i++)
		for (const char *const *field = fields; *field; field++)
			add_cell(columns, *field, json_object_get(json_array_get(rows, i), *field));
	printf("Nanoseconds an operation, measured in software on the %s path; bursts of %d.\n\n",
	       json_get_text(json_array_get(rows, 0), "simd"), MEASURE_BURST);
	return columns_print(columns, stdout);
}

int timings_print(json_t *rows, bool json, const char *headings, const char *const *fields)
{
	json_auto_t *all = json_pack("{s:s, s:i, s:O}", "source", "measured in software", "burst",
				     MEASURE_BURST, "results", rows);
	int err = -ENOMEM;

	if (all)
		err = json ? json_print(all, stdout) : print_table(rows, headings, fields);
	if (err)
		log_error("cannot print the results: %s", strerror(-err));
	return err ? EXIT_FAILURE : EXIT_SUCCESS;
}

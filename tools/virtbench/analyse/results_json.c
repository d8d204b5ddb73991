// SPDX-License-Identifier: BSD-2-Clause
#include "analyse/results.h"

#include "analyse/recommend.h"
#include "measure/probes.h"
#include "common/text.h"
#include "common/config/units.h"

#include <limits.h>
#include <string.h>

#define FILE_MAX_BYTES (4 << 20)

static const char *const kind_names[] = {
	[RUN_PROBES] = "run",
	[RUN_HOST_ONLY] = "host-only",
	[RUN_MATRIX] = "matrix",
	NULL,
};

static const char *second_key(const struct results *results)
{
	return results->kind == RUN_HOST_ONLY ? "control" : "guest";
}

json_t *estimate_to_json(struct estimate estimate)
{
	/* json_real() gives NULL for what is not finite. */
	return json_pack("{s:o?, s:o?, s:o?}", "value", json_real(estimate.value), "low",
			 json_real(estimate.low), "high", json_real(estimate.high));
}

static json_t *series_to_json(const struct series *series)
{
	json_t *object = estimate_to_json(stats_mean(series));
	json_t *samples = json_array();

	for (size_t i = 0; i < series->count; i++)
		json_array_append_new(samples, json_real(series->values[i]));
	json_object_set_new(object, "samples", samples);
	return object;
}

static json_t *cpu_to_json(int cpu)
{
	return cpu == ANY_CPU ? json_null() : json_integer(cpu);
}

static json_t *cpus_to_json(const struct cpuset *cpus)
{
	return cpuset_is_empty(cpus) ? json_null() : json_string(cpuset_text(cpus).text);
}

static json_t *layout_to_json(const struct layout *layout)
{
	return json_pack("{s:s, s:o, s:o, s:o, s:o, s:o, s:o}", "kind",
			 layout_kinds[layout->kind].id, "host_cpu", cpu_to_json(layout->host_cpu),
			 "guest_cpu", cpu_to_json(layout->guest_cpu), "vcpus",
			 cpus_to_json(&layout->measured.vcpus), "emulator",
			 cpus_to_json(&layout->measured.emulator), "advised_vcpus",
			 cpus_to_json(&layout->recommended.vcpus), "advised_emulator",
			 cpus_to_json(&layout->recommended.emulator));
}

static json_t *row_to_json(const struct results *results, const struct row *row)
{
	json_t *object = json_pack(
		"{s:s, s:s, s:s, s:o, s:o, s:o}", "id", row->id, "title", row->title, "unit",
		row->unit, "host", series_to_json(&row->host), second_key(results),
		series_to_json(&row->guest), "ratio", estimate_to_json(row_ratio(row)));

	if (results->kind == RUN_MATRIX) {
		struct series score = row_scores(row);

		json_object_set_new(object, "score", series_to_json(&score));
		json_object_set_new(object, "layout", layout_to_json(&row->layout));
	}
	return object;
}

static json_t *gain_to_json(struct estimate gain)
{
	return json_pack("{s:o, s:s}", "gain", estimate_to_json(gain), "verdict",
			 verdict_ids[verdict_of(gain)]);
}

static json_t *recommendation_to_json(const struct results *results)
{
	struct recommendation found = recommend(results);
	json_t *best = NULL;

	if (found.best)
		best = json_pack("{s:s, s:o, s:O}", "id", found.best->id, "over_unpinned",
				 gain_to_json(found.gain), "commands", results->commands);
	return json_pack("{s:o?, s:o?}", "best", best, "emulator_apart",
			 found.apart ? gain_to_json(found.apart_gain) : NULL);
}

json_t *results_to_json(const struct results *results)
{
	json_t *rows = json_array();

	for (size_t i = 0; i < results->row_count; i++)
		json_array_append_new(rows, row_to_json(results, &results->rows[i]));

	json_t *report = json_pack(
		"{s:s, s:i, s:s, s:s, s:s, s:b, s:o, s:b, s:i, s:i, s:f, s:O, s:O?, s:O, s:o}",
		"format", "virtbench", "version", RESULTS_VERSION, "virtbench", VNFKIT_VERSION,
		"kind", kind_names[results->kind], "started", results->started, "complete",
		results->complete, "error",
		json_text(*results->failure.text ? results->failure.text : NULL), "emulated",
		results_are_emulated(results), "seconds", results->seconds, "repeats",
		results->repeats, "confidence", STATS_CONFIDENCE, "host", results->host, "guest",
		results->kind == RUN_HOST_ONLY ? NULL : results->guest, "notes", results->notes,
		"results", rows);

	if (results->kind == RUN_MATRIX)
		json_object_update_new(report, recommendation_to_json(results));
	return report;
}

static int read_series(const json_t *row, const char *key, struct series *series,
		       struct error *error)
{
	const json_t *samples = json_member(json_member(row, key), "samples");

	if (!json_is_array(samples) || json_array_size(samples) > SERIES_MAX)
		return error_set(error, EINVAL, "%s.samples must be a list of at most %d rates",
				 key, SERIES_MAX);
	for (size_t i = 0; i < json_array_size(samples); i++) {
		double rate = json_typed_number(json_array_get(samples, i));

		if (!rate_is_plausible(rate))
			return error_set(error, EINVAL, "%s.samples[%zu] must be from %g to %g",
					 key, i, RATE_MIN, RATE_MAX);
		series_add(series, rate);
	}
	return 0;
}

static int read_row(struct results *results, const json_t *object, struct error *error)
{
	struct row *row =
		results_add_row(results, json_get_text(object, "id"),
				json_get_text(object, "title"), json_get_text(object, "unit"));

	if (!*row->id || results_find(results, row->id) != row)
		return error_set(error, EINVAL, "it needs an id of its own");
	return read_series(object, "host", &row->host, error)
		       ?: read_series(object, second_key(results), &row->guest, error);
}

static void read_facts(json_t *facts, json_t *stored)
{
	const char *key;
	json_t *value;

	json_object_foreach(stored, key, value) {
		char name[64];

		snprintf(name, sizeof(name), "%s", key);
		text_make_printable(name);
		facts_set(facts, text_lower(text_trim(name)), json_string_value(value));
	}
}

/* Some tools write every number back with a decimal point. */
static int read_count(const json_t *report, const char *key, unsigned int *count,
		      struct error *error)
{
	const json_t *value = json_member(report, key);
	double number = value ? json_typed_number(value) : 0;

	if (!(number >= 0 && number <= UINT_MAX))
		return error_set(error, EINVAL, "%s must be a number, from 0 up", key);
	*count = number;
	return 0;
}

static int read_complete(const json_t *value, bool *complete, struct error *error)
{
	*complete = json_is_true(value);
	if (value && !json_is_boolean(value) &&
	    units_parse_bool(json_string_value(value) ?: "", complete, error) < 0)
		return error_set(error, EINVAL, "complete must be true or false");
	return 0;
}

static int read_report(struct results *results, const json_t *report, struct error *error)
{
	const json_t *rows = json_member(report, "results");
	double version = json_typed_number(json_member(report, "version"));

	if (strcmp(json_get_text(report, "format"), "virtbench") != 0)
		return error_set(error, EINVAL,
				 "not a report of virtbench run or virtbench matrix");
	if (!(version >= 1))
		return error_set(error, EINVAL, "version must be a number, from 1 up");
	if (version != RESULTS_VERSION)
		return error_set(error, EINVAL,
				 "the report has version %g; this virtbench reads %d", version,
				 RESULTS_VERSION);
	if (!json_is_array(rows) || json_array_size(rows) > ROWS_MAX)
		return error_set(error, EINVAL, "results must be a list of at most %d", ROWS_MAX);

	int result = units_parse_keyword(json_get_text(report, "kind"), kind_names, error);

	if (result < 0)
		return error_prefix(error, result, "kind");
	results->kind = result;
	if (read_complete(json_member(report, "complete"), &results->complete, error) < 0 ||
	    read_count(report, "seconds", &results->seconds, error) < 0 ||
	    read_count(report, "repeats", &results->repeats, error) < 0)
		return -EINVAL;
	snprintf(results->started, sizeof(results->started), "%s",
		 json_get_text(report, "started"));
	read_facts(results->host, json_member(report, "host"));
	read_facts(results->guest, json_member(report, "guest"));
	for (size_t i = 0; i < json_array_size(rows); i++) {
		result = read_row(results, json_array_get(rows, i), error);
		if (result < 0)
			return error_prefix(error, result, "results[%zu]", i);
	}
	return 0;
}

int results_load(const char *path, struct results *results, struct error *error)
{
	json_auto_t *report = json_read_file(path, FILE_MAX_BYTES, NULL, error);

	if (!report)
		return -EINVAL;
	return read_report(results, report, error) < 0 ? error_prefix(error, EINVAL, "%s", path)
						       : 0;
}

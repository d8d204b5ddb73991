// SPDX-License-Identifier: BSD-2-Clause
#include "analyse/compare.h"

#include <math.h>

/* Two runs differ by more than the rounds within one do, however steady those are. */
#define LEAST_CHANGE 0.02

enum measure {
	HOST,
	GUEST,
	DERIVED,
	MEASURES
};

static struct series series_of(const struct results *results, const struct row *row,
			       enum measure measure)
{
	if (measure != DERIVED)
		return measure == HOST ? row->host : row->guest;
	return results->kind == RUN_MATRIX ? row_scores(row)
					   : series_ratio(&row->guest, &row->host);
}

/* Returns how many are beyond noise. */
static size_t add_changes(struct comparison *comparison, double confidence)
{
	const struct results *a = comparison->a, *b = comparison->b;
	const char *names[] = { "host", "guest", a->kind == RUN_MATRIX ? "score" : "ratio" };
	int measures = a->kind == RUN_HOST_ONLY || b->kind == RUN_HOST_ONLY ? GUEST : MEASURES;
	size_t changed = 0;

	comparison->count = 0;
	ARRAY_FOREACH(row, a->rows, a->row_count) {
		const struct row *other = results_find(b, row->id);

		for (int measure = HOST; other && measure < measures; measure++) {
			struct series before = series_of(a, row, measure);
			struct series after = series_of(b, other, measure);

			if (before.count < 2 || after.count < 2)
				continue;

			struct estimate ratio = stats_unpaired_ratio(&after, &before, confidence);
			enum verdict verdict = fabs(ratio.value - 1) < LEAST_CHANGE
						       ? VERDICT_NOISE
						       : verdict_of(ratio);

			comparison->changes[comparison->count++] = (struct change){
				row,   names[measure], stats_mean(&before), stats_mean(&after),
				ratio, verdict
			};
			changed += verdict != VERDICT_NOISE;
		}
	}
	return changed;
}

int compare(const struct results *a, const struct results *b, struct comparison *comparison,
	    struct error *error)
{
	comparison->a = a;
	comparison->b = b;
	if ((a->kind == RUN_MATRIX) != (b->kind == RUN_MATRIX))
		return error_set(error, EINVAL,
				 "a matrix can be compared only with another matrix");

	size_t changed = add_changes(comparison, STATS_CONFIDENCE);

	if (!comparison->count)
		return error_set(error, EINVAL, "no probe has two or more samples in both reports");
	/* Benjamini and Hochberg: the fewer figures changed, the more each must show. */
	for (size_t assumed = comparison->count; assumed > MAX(changed, 1);) {
		assumed = MAX(changed, 1);
		changed = add_changes(comparison,
				      stats_joint_confidence((double)comparison->count / assumed));
	}
	return 0;
}

static void note_differences(json_t *lines, const char *target, json_t *a, const json_t *b)
{
	const char *key;
	json_t *value;

	json_object_foreach(a, key, value) {
		if (*json_get_text(b, key) && !json_equal(value, json_object_get(b, key)))
			lines_add(lines, "The %s's %s differs: \"%s\" in A, \"%s\" in B.", target,
				  key, json_string_value(value), json_get_text(b, key));
	}
}

static void note_gaps(json_t *lines, const char *name, const struct results *results,
		      const struct results *other)
{
	if (!results->complete)
		lines_add(lines, "%s is from a run that did not finish.", name);
	ARRAY_FOREACH(row, results->rows, results->row_count) {
		if (!results_find(other, row->id))
			lines_add(lines, "Only %s has %s.", name, row->id);
		else if (row->host.count < 2)
			lines_add(lines, "%s has too few samples of %s.", name, row->id);
	}
}

void comparison_caveats(const struct comparison *comparison, json_t *lines)
{
	const struct results *a = comparison->a, *b = comparison->b;

	note_differences(lines, "host", a->host, b->host);
	note_differences(lines, "guest", a->guest, b->guest);
	if (a->seconds != b->seconds)
		lines_add(lines, "A sample took %u s in A, and %u s in B.", a->seconds, b->seconds);
	note_gaps(lines, "A", a, b);
	note_gaps(lines, "B", b, a);
}

json_t *comparison_to_json(const struct comparison *comparison)
{
	json_t *changes = json_array(), *notes = json_array();

	ARRAY_FOREACH(change, comparison->changes, comparison->count) {
		json_array_append_new(changes,
				      json_pack("{s:s, s:s, s:o, s:o, s:o, s:s}", "id",
						change->row->id, "measure", change->measure, "a",
						estimate_to_json(change->before), "b",
						estimate_to_json(change->after), "ratio",
						estimate_to_json(change->ratio), "verdict",
						verdict_ids[change->verdict]));
	}
	comparison_caveats(comparison, notes);
	return json_pack("{s:s, s:i, s:b, s:o, s:o}", "format", "virtbench-compare", "version",
			 RESULTS_VERSION, "emulated",
			 results_are_emulated(comparison->a) || results_are_emulated(comparison->b),
			 "notes", notes, "changes", changes);
}

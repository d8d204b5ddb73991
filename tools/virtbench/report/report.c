// SPDX-License-Identifier: BSD-2-Clause
#include "report/report.h"

#include "common/text.h"

#include <math.h>
#include <string.h>

/* An interval whose ends are further apart than this factor says little. */
#define VAGUE_SPAN 2

static const char emulation_warning[] =
	"This measured emulation (QEMU's TCG), not KVM. It says nothing of what a KVM guest costs.";

struct number_text format_rate(double rate, const char *unit)
{
	static const char *const prefixes[] = { "", "k", "M", "G", "T", "P", "E" };
	struct number_text number = { "-" };
	size_t power = 0;

	if (isnan(rate))
		return number;
	for (; rate >= 999.5 && power + 1 < ARRAY_SIZE(prefixes); power++)
		rate /= 1000;

	int decimals = (rate < 99.95) + (rate < 9.995);

	/* A prefix goes with a symbol, but not with a word. */
	if (strcmp(unit, "events/s") == 0)
		snprintf(number.text, sizeof(number.text), "%.*f%s %s", decimals, rate,
			 prefixes[power], unit);
	else
		snprintf(number.text, sizeof(number.text), "%.*f %s%s", decimals, rate,
			 prefixes[power], unit);
	return number;
}

static struct number_text percent(double share, bool with_sign)
{
	struct number_text number = { "-" };

	if (share >= 100)
		snprintf(number.text, sizeof(number.text), ">%s9999%%", with_sign ? "+" : "");
	else if (!isnan(share))
		snprintf(number.text, sizeof(number.text), with_sign ? "%+.*f%%" : "%.*f%%",
			 fabs(share) < 2, 100 * share);
	return number;
}

struct number_text format_share(double ratio)
{
	return percent(ratio, false);
}

struct number_text format_change(double ratio)
{
	return percent(ratio - 1, true);
}

static struct number_text interval(struct estimate estimate, struct number_text (*format)(double))
{
	struct number_text number = { "-" };

	if (!isnan(estimate.low))
		snprintf(number.text, sizeof(number.text), "%.24s to %.24s",
			 format(estimate.low).text, format(estimate.high).text);
	return number;
}

static struct report report_new(const char *headings)
{
	return (struct report){ .headings = headings,
				.facts = json_object(),
				.warnings = json_array(),
				.cells = json_array(),
				.notes = json_array(),
				.findings = json_array(),
				.commands = json_array() };
}

void report_clear(struct report *report)
{
	json_decref(report->facts);
	json_decref(report->warnings);
	json_decref(report->cells);
	json_decref(report->notes);
	json_decref(report->findings);
	json_decref(report->commands);
}

static void add_cell(struct report *report, const char *text)
{
	lines_add(report->cells, "%s", text);
}

static void add_rates(struct report *report, const struct row *row)
{
	add_cell(report, row->title);
	add_cell(report, format_rate(stats_mean(&row->host).value, row->unit).text);
	add_cell(report, format_rate(stats_mean(&row->guest).value, row->unit).text);
}

static bool is_vague(struct estimate estimate)
{
	return estimate.high > VAGUE_SPAN * estimate.low;
}

/* It goes first, as it says what all the rest is worth. */
static void warn_of_noise(struct report *report, size_t vague, size_t count, const char *things)
{
	if (vague)
		json_array_insert_new(
			report->warnings, 0,
			json_sprintf("Too noisy to rely on: %zu of %zu %s. Quieten the "
				     "host, or raise --repeats.",
				     vague, count, things));
}

static void describe_run(struct report *report, const struct results *results)
{
	const struct row *weakest = NULL;
	double lowest = 1;
	size_t vague = 0;

	ARRAY_FOREACH(row, results->rows, results->row_count) {
		struct estimate ratio = row_ratio(row);

		add_rates(report, row);
		add_cell(report, format_share(ratio.value).text);
		add_cell(report, interval(ratio, format_share).text);
		lines_add(report->cells, "%zu", row->host.count);
		vague += is_vague(ratio);
		if (verdict_of(ratio) == VERDICT_WORSE && ratio.value < lowest) {
			weakest = row;
			lowest = ratio.value;
		}
	}
	warn_of_noise(report, vague, results->row_count, "probes");
	if (results->kind == RUN_HOST_ONLY)
		lines_add(report->findings,
			  "The host was measured against itself, so the true ratio is 100%%: an "
			  "interval's width shows how small a cost this host can resolve.");
	else if (weakest)
		lines_add(report->findings,
			  "The guest's largest cost beyond noise: %s, at %s of the host.",
			  weakest->title, format_share(lowest).text);
}

static void describe_best(struct report *report, const struct recommendation *recommendation)
{
	struct number_text gain = format_change(recommendation->gain.value);
	struct number_text range = interval(recommendation->gain, format_change);

	if (recommendation->best->layout.kind == LAYOUT_UNPINNED)
		lines_add(report->findings, "Best: no pinning at all.");
	else if (verdict_of(recommendation->gain) == VERDICT_BETTER)
		lines_add(report->findings, "Best: %s. It scores %s against no pinning (%s).",
			  recommendation->best->title, gain.text, range.text);
	else
		lines_add(report->findings,
			  "Best: %s. Its %s against no pinning is within noise (%s), so pinning is "
			  "not shown to pay; more --repeats would narrow that.",
			  recommendation->best->title, gain.text, range.text);
	if (recommendation->rivals)
		lines_add(report->findings, "%zu other layout%s within noise of the best.",
			  recommendation->rivals, recommendation->rivals == 1 ? " is" : "s are");
}

static void describe_apart(struct report *report, const struct recommendation *recommendation)
{
	static const char *const answers[] = {
		[VERDICT_NOISE] = "is not shown to pay",
		[VERDICT_BETTER] = "pays",
		[VERDICT_WORSE] = "does not pay",
	};

	lines_add(report->findings,
		  "Keeping vCPUs apart from the emulator and vhost threads (separate_emulator in "
		  "vnuioad) %s on this host: %s against mixing them on the same CPUs (%s).",
		  answers[verdict_of(recommendation->apart_gain)],
		  format_change(recommendation->apart_gain.value).text,
		  interval(recommendation->apart_gain, format_change).text);
}

static void describe_matrix(struct report *report, const struct results *results)
{
	struct recommendation recommendation = recommend(results);
	size_t vague = 0;

	ARRAY_FOREACH(row, results->rows, results->row_count) {
		struct estimate score = row_score(row);
		struct estimate spread = { 1, score.low / score.value, score.high / score.value };

		add_rates(report, row);
		add_cell(report, format_rate(score.value, row->unit).text);
		add_cell(report, interval(spread, format_change).text);
		lines_add(report->cells, "%zu", row_scores(row).count);
		add_cell(report, row == recommendation.best ? "best" : "");
		vague += is_vague(score);
	}
	warn_of_noise(report, vague, results->row_count, "layouts");
	lines_add(report->notes, "Host and guest send at once. The score is the geometric mean of "
				 "their two rates.");
	if (recommendation.apart)
		describe_apart(report, &recommendation);
	if (recommendation.best)
		describe_best(report, &recommendation);
	json_array_extend(report->commands, results->commands);
}

struct report report_of_results(const struct results *results)
{
	static const char *const headings[] = {
		[RUN_PROBES] = "PROBE|>HOST|>GUEST|>GUEST/HOST|>95% INTERVAL|>N",
		[RUN_HOST_ONLY] = "PROBE|>HOST|>HOST AGAIN|>RATIO|>95% INTERVAL|>N",
		[RUN_MATRIX] = "LAYOUT|>HOST|>GUEST|>SCORE|>95% INTERVAL|>N| ",
	};
	struct report report = report_new(headings[results->kind]);
	const char *host = json_get_text(results->host, "name");
	const char *guest = json_get_text(results->guest, "name");

	report.results = results;
	if (results->kind == RUN_HOST_ONLY)
		text_append(report.title, sizeof(report.title), "Host %s against itself", host);
	else
		text_append(report.title, sizeof(report.title), "%s guest %s on host %s",
			    results->kind == RUN_MATRIX ? "Pinning of" : "Cost of", guest, host);
	text_make_printable(report.title);
	json_object_set(report.facts, "Host", results->host);
	if (results->kind != RUN_HOST_ONLY)
		json_object_set(report.facts, "Guest", results->guest);
	if (results_are_emulated(results))
		lines_add(report.warnings, "%s", emulation_warning);
	if (!results->complete)
		lines_add(report.warnings, "Incomplete: %s", results->failure.text);
	lines_add(report.notes, "Started %s, for %u round%s of %u s samples.", results->started,
		  results->repeats, results->repeats == 1 ? "" : "s", results->seconds);
	json_array_extend(report.notes, results->notes);
	if (results->kind == RUN_MATRIX)
		describe_matrix(&report, results);
	else
		describe_run(&report, results);
	return report;
}

static struct number_text level(const struct change *change, struct estimate estimate)
{
	return strcmp(change->measure, "ratio") == 0
		       ? format_share(estimate.value)
		       : format_rate(estimate.value, change->row->unit);
}

struct report report_of_comparison(const struct comparison *comparison)
{
	struct report report = report_new("PROBE|OF|>A|>B|>CHANGE|>INTERVAL|VERDICT");
	const struct results *a = comparison->a, *b = comparison->b;
	size_t counts[3] = { 0 }, vague = 0;

	report.comparison = comparison;
	snprintf(report.title, sizeof(report.title), "From A (%s) to B (%s)", a->started,
		 b->started);
	text_make_printable(report.title);
	json_object_set(report.facts, "Host in B", b->host);
	if (json_object_size(b->guest))
		json_object_set(report.facts, "Guest in B", b->guest);
	if (results_are_emulated(a))
		lines_add(report.warnings, "A: %s", emulation_warning);
	if (results_are_emulated(b))
		lines_add(report.warnings, "B: %s", emulation_warning);
	ARRAY_FOREACH(change, comparison->changes, comparison->count) {
		add_cell(&report, change->row->title);
		add_cell(&report, change->measure);
		add_cell(&report, level(change, change->before).text);
		add_cell(&report, level(change, change->after).text);
		add_cell(&report, format_change(change->ratio.value).text);
		add_cell(&report, interval(change->ratio, format_change).text);
		add_cell(&report,
			 change->verdict == VERDICT_NOISE ? "-" : verdict_ids[change->verdict]);
		counts[change->verdict]++;
		vague += is_vague(change->ratio);
	}
	warn_of_noise(&report, vague, comparison->count, "figures");
	lines_add(report.notes,
		  "The intervals are widened for their number, to a false discovery rate of 5%%.");
	comparison_caveats(comparison, report.notes);
	if (counts[VERDICT_NOISE] == comparison->count)
		lines_add(report.findings, "Nothing changed beyond noise.");
	else
		lines_add(report.findings,
			  "Beyond noise: %zu better and %zu worse, of %zu figures.",
			  counts[VERDICT_BETTER], counts[VERDICT_WORSE], comparison->count);
	return report;
}

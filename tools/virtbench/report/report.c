// SPDX-License-Identifier: BSD-2-Clause
#include "report/report.h"

#include "common/text.h"

#include <math.h>
#include <string.h>

/* An interval whose ends are further apart than this factor says little. */
#define VAGUE_SPAN 2

static const char emulation_warning[] =
	"This measured emulation (QEMU's TCG), not KVM. It says nothing of what a KVM guest costs.";

static struct format interval(struct estimate estimate, struct format (*format)(double))
{
	struct format figure = { "-" };

	if (!isnan(estimate.low))
		snprintf(figure.text, sizeof(figure.text), "%.24s to %.24s",
			 format(estimate.low).text, format(estimate.high).text);
	return figure;
}

static struct report page_new(const char *headings)
{
	return (struct report){ .headings = headings,
				.facts = json_object(),
				.warnings = json_array(),
				.cells = json_array(),
				.notes = json_array(),
				.findings = json_array(),
				.commands = json_array() };
}

void report_clear(struct report *page)
{
	json_decref(page->facts);
	json_decref(page->warnings);
	json_decref(page->cells);
	json_decref(page->notes);
	json_decref(page->findings);
	json_decref(page->commands);
}

static void add_cell(struct report *page, const char *text)
{
	lines_add(page->cells, "%s", text);
}

static void add_rates(struct report *page, const struct row *row)
{
	add_cell(page, row->title);
	add_cell(page, format_rate(stats_mean(&row->host).value, row->unit).text);
	add_cell(page, format_rate(stats_mean(&row->guest).value, row->unit).text);
}

static void describe_run(struct report *page, const struct results *results)
{
	const struct row *weakest = NULL;
	double lowest = 1;
	size_t vague = 0;

	for (const struct row *row = results->rows; row < results->rows + results->row_count;
	     row++) {
		struct estimate ratio =
			stats_paired_ratio(&row->guest, &row->host, STATS_CONFIDENCE);

		add_rates(page, row);
		add_cell(page, format_share(ratio.value).text);
		add_cell(page, interval(ratio, format_share).text);
		lines_add(page->cells, "%zu", row->host.count);
		vague += ratio.high / ratio.low > VAGUE_SPAN;
		if (estimate_below_one(ratio) && ratio.value < lowest) {
			weakest = row;
			lowest = ratio.value;
		}
	}
	if (vague)
		lines_add(page->notes,
			  "Too noisy to rely on: %zu of %zu probes. Quieten the host, or raise "
			  "--repeats.",
			  vague, results->row_count);
	if (results->kind == STUDY_HOST_ONLY)
		lines_add(page->findings,
			  "The host was measured against itself, so the true ratio is 100%%: an "
			  "interval's width shows how small a cost this host can resolve.");
	else if (weakest)
		lines_add(page->findings,
			  "The guest's largest cost beyond noise: %s, at %s of the host.",
			  weakest->title, format_share(lowest).text);
}

static void describe_best(struct report *page, const struct recommend *advice)
{
	struct format gain = format_change(advice->gain.value);
	struct format range = interval(advice->gain, format_change);

	if (advice->best->layout.kind == LAYOUT_UNPINNED)
		lines_add(page->findings, "Best: no pinning at all.");
	else if (verdict_of(advice->gain) == VERDICT_BETTER)
		lines_add(page->findings, "Best: %s. It scores %s against no pinning (%s).",
			  advice->best->title, gain.text, range.text);
	else
		lines_add(page->findings,
			  "Best: %s. Its %s against no pinning is within noise (%s), so pinning is "
			  "not shown to pay; more --repeats would narrow that.",
			  advice->best->title, gain.text, range.text);
	if (advice->rivals)
		lines_add(page->findings, "%zu other layout%s within noise of the best.",
			  advice->rivals, advice->rivals == 1 ? " is" : "s are");
}

static void describe_apart(struct report *page, const struct recommend *advice)
{
	static const char *const answers[] = {
		[VERDICT_NOISE] = "is not shown to pay",
		[VERDICT_BETTER] = "pays",
		[VERDICT_WORSE] = "does not pay",
	};

	lines_add(page->findings,
		  "Keeping vCPUs apart from the emulator and vhost threads (separate_emulator in "
		  "vnuioad) %s on this host: %s against mixing them on the same CPUs (%s).",
		  answers[verdict_of(advice->apart_gain)],
		  format_change(advice->apart_gain.value).text,
		  interval(advice->apart_gain, format_change).text);
}

static void describe_matrix(struct report *page, const struct results *results)
{
	struct recommend advice = advise(results);

	for (const struct row *row = results->rows; row < results->rows + results->row_count;
	     row++) {
		struct series scores = row_score(row);
		struct estimate score = stats_mean(&scores);
		struct estimate spread = { 1, score.low / score.value, score.high / score.value };

		add_rates(page, row);
		add_cell(page, format_rate(score.value, row->unit).text);
		add_cell(page, interval(spread, format_change).text);
		lines_add(page->cells, "%zu", scores.count);
		add_cell(page, row == advice.best ? "best" : "");
	}
	lines_add(page->notes, "Host and guest send at once. The score is the geometric mean of "
			       "their two rates.");
	if (advice.apart)
		describe_apart(page, &advice);
	if (advice.best)
		describe_best(page, &advice);
	json_array_extend(page->commands, results->commands);
}

struct report report_of_results(const struct results *results)
{
	static const char *const headings[] = {
		[STUDY_RUN] = "PROBE|>HOST|>GUEST|>GUEST/HOST|>95% INTERVAL|>N",
		[STUDY_HOST_ONLY] = "PROBE|>HOST|>HOST AGAIN|>RATIO|>95% INTERVAL|>N",
		[STUDY_MATRIX] = "LAYOUT|>HOST|>GUEST|>SCORE|>95% INTERVAL|>N| ",
	};
	struct report page = page_new(headings[results->kind]);
	const char *host = json_get_text(results->host, "name");
	const char *guest = json_get_text(results->guest, "name");

	if (results->kind == STUDY_HOST_ONLY)
		text_append(page.title, sizeof(page.title), "Host %s against itself", host);
	else
		text_append(page.title, sizeof(page.title), "%s guest %s on host %s",
			    results->kind == STUDY_MATRIX ? "Pinning of" : "Cost of", guest, host);
	text_make_printable(page.title);
	json_object_set(page.facts, "Host", results->host);
	if (results->kind != STUDY_HOST_ONLY)
		json_object_set(page.facts, "Guest", results->guest);
	if (results_are_emulated(results))
		lines_add(page.warnings, "%s", emulation_warning);
	if (!results->complete)
		lines_add(page.warnings, "Incomplete: %s", results->failure.text);
	lines_add(page.notes, "Started %s, for %u round%s of %u s samples.", results->started,
		  results->repeats, results->repeats == 1 ? "" : "s", results->seconds);
	json_array_extend(page.notes, results->notes);
	if (results->kind == STUDY_MATRIX)
		describe_matrix(&page, results);
	else
		describe_run(&page, results);
	return page;
}

static struct format level(const struct change *change, struct estimate estimate)
{
	return strcmp(change->measure, "ratio") == 0
		       ? format_share(estimate.value)
		       : format_rate(estimate.value, change->row->unit);
}

struct report report_of_comparison(const struct comparison *comparison)
{
	struct report page = page_new("PROBE|OF|>A|>B|>CHANGE|>INTERVAL|VERDICT");
	const struct results *a = comparison->a, *b = comparison->b;
	size_t counts[3] = { 0 };

	snprintf(page.title, sizeof(page.title), "From A (%s) to B (%s)", a->started, b->started);
	text_make_printable(page.title);
	json_object_set(page.facts, "Host in B", b->host);
	if (json_object_size(b->guest))
		json_object_set(page.facts, "Guest in B", b->guest);
	if (results_are_emulated(a))
		lines_add(page.warnings, "A: %s", emulation_warning);
	if (results_are_emulated(b))
		lines_add(page.warnings, "B: %s", emulation_warning);
	for (size_t i = 0; i < comparison->count; i++) {
		const struct change *change = &comparison->changes[i];

		add_cell(&page, change->row->title);
		add_cell(&page, change->measure);
		add_cell(&page, level(change, change->before).text);
		add_cell(&page, level(change, change->after).text);
		add_cell(&page, format_change(change->ratio.value).text);
		add_cell(&page, interval(change->ratio, format_change).text);
		add_cell(&page,
			 change->verdict == VERDICT_NOISE ? "-" : verdict_id(change->verdict));
		counts[change->verdict]++;
	}
	lines_add(page.notes,
		  "The intervals are widened for their number, to a false discovery rate of 5%%.");
	comparison_caveats(comparison, page.notes);
	if (counts[VERDICT_NOISE] == comparison->count)
		lines_add(page.findings, "Nothing changed beyond noise.");
	else
		lines_add(page.findings, "Beyond noise: %zu better and %zu worse, of %zu figures.",
			  counts[VERDICT_BETTER], counts[VERDICT_WORSE], comparison->count);
	return page;
}

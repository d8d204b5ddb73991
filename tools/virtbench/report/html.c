// SPDX-License-Identifier: BSD-2-Clause
#include "report/report.h"

#include <math.h>
#include <string.h>

/* Room beyond the longest bar, so that its interval shows. */
#define HEADROOM 1.15

static const char style[] =
	":root{color-scheme:light dark;--ink:#1c2430;--soft:#5b6675;--paper:#fff;--well:#f1f3f6;"
	"--line:#d9dde3;--host:#9aa7b8;--guest:#3b82d6;--better:#2f9e63;--worse:#d9603b}\n"
	"@media(prefers-color-scheme:dark){:root{--ink:#e6eaf0;--soft:#9aa5b4;--paper:#14181e;"
	"--well:#1f252e;--line:#333b47;--host:#66748a}}\n"
	"body{font:15px/1.5 system-ui,sans-serif;color:var(--ink);background:var(--paper);"
	"max-width:62rem;margin:2rem auto;padding:0 1rem;print-color-adjust:exact}\n"
	"h1{font-size:1.6rem}h2{font-size:1.15rem;margin:2rem 0 .5rem}\n"
	"h1,p,li,dd{overflow-wrap:anywhere}li,.key{color:var(--soft)}\n"
	".warning{background:#f5b30026;border-left:4px solid #e0a000;padding:.6rem .9rem;"
	"font-weight:600}\n"
	"pre{background:var(--well);padding:.8rem;overflow:auto}.wide{overflow:auto}\n"
	"table{border-collapse:collapse;font-variant-numeric:tabular-nums}.wide table{width:100%}\n"
	"th,td{padding:.3rem .6rem;text-align:left;white-space:nowrap;"
	"border-bottom:1px solid var(--line)}\n"
	"th{color:var(--soft);font-size:.8rem}.number{text-align:right}\n"
	".chart{display:grid;grid-template-columns:fit-content(45%) 1fr auto;gap:.25rem .8rem;"
	"align-items:center}\n"
	".track{position:relative;height:1.15rem;background:var(--well)}\n"
	".track *{position:absolute;top:0;bottom:0}\n"
	".host{background:var(--host)}.guest{background:var(--guest)}.noise{background:var(--host)}"
	".better{background:var(--better)}.worse{background:var(--worse)}\n"
	".track .range{top:45%;bottom:45%;background:var(--ink)}\n"
	".track .over,.track .under{top:50%;bottom:auto;margin-top:-6px;border:6px solid transparent}\n"
	".track .over{right:-6px;border-right:0;border-left-color:var(--ink)}\n"
	".track .under{left:-6px;border-left:0;border-right-color:var(--ink)}\n"
	".track .mark{top:-.15rem;bottom:-.15rem;border-left:1px dashed var(--ink)}\n"
	".heat{border-collapse:separate;border-spacing:3px}.heat th{border:0;text-align:center}\n"
	".heat td{text-align:center;border:0;padding:.7rem 1.1rem;color:#10161f}\n"
	".heat b{font-size:1.15rem}.heat small{display:block}\n"
	".heat .best{outline:3px solid var(--ink);outline-offset:-3px}\n"
	".facts{display:flex;flex-wrap:wrap;gap:0 3rem}.facts>div{flex:1 1 20rem}\n"
	"dl{display:grid;grid-template-columns:auto 1fr;gap:.1rem 1rem;margin:0}"
	"dt{color:var(--soft)}dd{margin:0}\n";

static void put_text(FILE *out, const char *text)
{
	for (; *text; text++) {
		if (strchr("<>&\"'", *text))
			fprintf(out, "&#%d;", *text);
		else
			fputc((unsigned char)*text < ' ' ? '?' : *text, out);
	}
}

static void put_between(FILE *out, const char *before, const char *text, const char *after)
{
	fputs(before, out);
	put_text(out, text);
	fputs(after, out);
}

static void put_lines(FILE *out, const char *before, const json_t *lines, const char *after)
{
	for (size_t i = 0; i < json_array_size(lines); i++)
		put_between(out, before, json_string_value(json_array_get(lines, i)), after);
}

static void put_opening(FILE *out, const struct report *report)
{
	fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
	      "<meta http-equiv=\"Content-Security-Policy\" "
	      "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
	      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
	      out);
	put_between(out, "<title>virtbench: ", report->title, "</title>\n");
	fprintf(out, "<style>\n%s</style>\n", style);
	put_between(out, "<h1>", report->title, "</h1>\n");
	put_lines(out, "<p class=\"warning\">", report->warnings, "</p>\n");
	put_lines(out, "<p>", report->findings, "</p>\n");
	if (json_array_size(report->commands)) {
		fputs("<pre>", out);
		put_lines(out, "", report->commands, "\n");
		fputs("</pre>\n", out);
	}
}

static void put_table(FILE *out, const struct report *report)
{
	const char *at = report->headings;
	unsigned int numeric = 0;
	size_t columns = 0;

	fputs("<h2>Figures</h2>\n<div class=\"wide\"><table>\n<tr>", out);
	do {
		at += *at == '|';

		bool number = *at == '>';

		numeric |= (unsigned int)number << columns++;
		fprintf(out, "<th%s>%.*s", number ? " class=\"number\"" : "",
			(int)strcspn(at + number, "|"), at + number);
	} while ((at = strchr(at, '|')));
	for (size_t i = 0; i < json_array_size(report->cells); i++) {
		fputs(i % columns ? "" : "\n<tr>", out);
		put_between(out, numeric >> i % columns & 1 ? "<td class=\"number\">" : "<td>",
			    json_string_value(json_array_get(report->cells, i)), "");
	}
	fputs("\n</table></div>\n", out);
}

static void put_closing(FILE *out, const struct report *report)
{
	const char *heading, *key;
	json_t *facts, *value;

	put_table(out, report);
	fputs("<ul>\n", out);
	put_lines(out, "<li>", report->notes, "\n");
	fputs("</ul>\n<div class=\"facts\">\n", out);
	json_object_foreach(report->facts, heading, facts) {
		put_between(out, "<div><h2>", heading, "</h2><dl>\n");
		json_object_foreach(facts, key, value) {
			put_between(out, "<dt>", key, "");
			put_between(out, "<dd>", json_string_value(value), "\n");
		}
		fputs("</dl></div>\n", out);
	}
	fputs("</div>\n<p class=\"key\">virtbench " VNFKIT_VERSION "</p>\n</html>\n", out);
}

/* A chart's bars grow from `origin`, on a scale from 0 to `end`. A mark of 0 is not drawn. */
struct axis {
	double origin, end, mark;
};

static void put_span(FILE *out, const char *class, double from, double to, struct axis axis)
{
	double left = fmin(fmax(fmin(from, to) / axis.end, 0), 1);
	double right = fmin(fmax(from, to) / axis.end, 1);

	if (!isnan(from) && !isnan(to))
		fprintf(out, "<span class=\"%s\" style=\"left:%.2f%%;width:%.2f%%\"></span>", class,
			100 * left, 100 * (right - left));
}

static void put_bar(FILE *out, const char *label, const char *class, struct estimate estimate,
		    struct axis axis, struct number_text number)
{
	put_between(out, "<div>", label, "</div><div class=\"track\">");
	put_span(out, class, axis.origin, estimate.value, axis);
	put_span(out, "range", estimate.low, estimate.high, axis);
	if (estimate.low < 0)
		fputs("<span class=\"under\"></span>", out);
	if (estimate.high > axis.end)
		fputs("<span class=\"over\"></span>", out);
	if (axis.mark)
		put_span(out, "mark", axis.mark, axis.mark, axis);
	put_between(out, "</div><div class=\"number\">", number.text, "</div>\n");
}

static void open_chart(FILE *out, const char *heading, const char *key)
{
	fprintf(out,
		"<h2>%s</h2>\n<p class=\"key\">%s An arrow marks an interval that goes on past the edge.</p>\n<div class=\"chart\">\n",
		heading, key);
}

static void put_ratio_chart(FILE *out, const struct results *results)
{
	struct axis axis = { .end = HEADROOM, .mark = 1 };

	ARRAY_FOREACH(row, results->rows, results->row_count)
		axis.end = fmax(axis.end, HEADROOM * row_ratio(row).value);
	open_chart(out, results->kind == RUN_PROBES ? "Guest over host" : "The host over itself",
		   "The dashed line is the host, 100%. A thin line is a 95% confidence interval.");
	ARRAY_FOREACH(row, results->rows, results->row_count)
		put_bar(out, row->title, "guest", row_ratio(row), axis,
			format_share(row_ratio(row).value));
	fputs("</div>\n", out);
}

static void put_rate_chart(FILE *out, const struct results *results)
{
	open_chart(
		out, "Rates",
		results->kind == RUN_PROBES
			? "Grey is the host and blue the guest. Each probe has its own scale."
			: "Grey is the host and blue the host again. Each probe has its own scale.");
	ARRAY_FOREACH(row, results->rows, results->row_count) {
		struct estimate host = stats_mean(&row->host), guest = stats_mean(&row->guest);
		struct axis axis = { .end = HEADROOM * fmax(host.value, guest.value) };

		put_bar(out, row->title, "host", host, axis, format_rate(host.value, row->unit));
		put_bar(out, "", "guest", guest, axis, format_rate(guest.value, row->unit));
	}
	fputs("</div>\n", out);
}

static double top_score(const struct results *results)
{
	double top = 0;

	for (size_t i = 0; i < results->row_count; i++)
		top = fmax(top, row_score(&results->rows[i]).value);
	return top;
}

static void put_score_chart(FILE *out, const struct results *results, const struct row *best)
{
	struct axis axis = { .end = HEADROOM * top_score(results) };

	ARRAY_FOREACH(row, results->rows, results->row_count) {
		if (row->layout.kind == LAYOUT_UNPINNED && row->host.count)
			axis.mark = row_score(row).value;
	}
	open_chart(out, "Score of every layout",
		   "The dashed line is no pinning. A thin line is a 95% confidence interval.");
	ARRAY_FOREACH(row, results->rows, results->row_count)
		put_bar(out, row->title, row == best ? "better" : "guest", row_score(row), axis,
			format_rate(row_score(row).value, row->unit));
	fputs("</div>\n", out);
}

static const struct row *find_cell(const struct results *results, int host_cpu, int guest_cpu)
{
	ARRAY_FOREACH(row, results->rows, results->row_count) {
		if (layout_is_cell(&row->layout) && row->layout.host_cpu == host_cpu &&
		    row->layout.guest_cpu == guest_cpu)
			return row;
	}
	return NULL;
}

/* The distinct CPUs of one side in the heat map, in the order of the rows. */
static size_t list_cpus(const struct results *results, bool of_host, int *cpus)
{
	size_t count = 0;

	ARRAY_FOREACH(row, results->rows, results->row_count) {
		int cpu = of_host ? row->layout.host_cpu : row->layout.guest_cpu;
		size_t at = 0;

		while (at < count && cpus[at] != cpu)
			at++;
		if (at == count && layout_is_cell(&row->layout))
			cpus[count++] = cpu;
	}
	return count;
}

static void put_heat_heading(FILE *out, const char *target, int cpu)
{
	if (cpu == ANY_CPU)
		fprintf(out, "<th>%s unpinned", target);
	else
		fprintf(out, "<th>%s on CPU %d", target, cpu);
}

static void put_heat_cell(FILE *out, const struct row *row, double top, bool best)
{
	if (!row || !row->host.count) {
		fputs("<td>", out);
		return;
	}

	double score = row_score(row).value;

	fprintf(out, "<td%s style=\"background:hsl(211 85%% %.0f%%)\">",
		best ? " class=\"best\"" : "", 98 - 38 * pow(score / top, 2));
	put_between(out, "<b>", format_rate(score, row->unit).text, "</b>");
	put_between(out, "<small>host ", format_rate(stats_mean(&row->host).value, row->unit).text,
		    "</small>");
	put_between(out, "<small>guest ",
		    format_rate(stats_mean(&row->guest).value, row->unit).text, "</small>");
	put_between(out, "<small>", layout_kinds[row->layout.kind].title, "</small>");
}

static void put_heat_map(FILE *out, const struct results *results, const struct row *best)
{
	int host_cpus[ROWS_MAX], guest_cpus[ROWS_MAX];
	size_t height = list_cpus(results, true, host_cpus);
	size_t width = list_cpus(results, false, guest_cpus);
	double top = top_score(results);

	fputs("<h2>Host CPU × guest CPU</h2>\n<p class=\"key\">The score with host and guest "
	      "sending at once. Darker is better.</p>\n"
	      "<div style=\"overflow:auto\"><table class=\"heat\">\n<tr><th>",
	      out);
	for (size_t x = 0; x < width; x++)
		put_heat_heading(out, "guest", guest_cpus[x]);
	for (size_t y = 0; y < height; y++) {
		fputs("\n<tr>", out);
		put_heat_heading(out, "host", host_cpus[y]);
		for (size_t x = 0; x < width; x++) {
			const struct row *row = find_cell(results, host_cpus[y], guest_cpus[x]);

			put_heat_cell(out, row, top, row == best);
		}
	}
	fputs("\n</table></div>\n", out);
}

static void put_change_chart(FILE *out, const struct comparison *comparison)
{
	struct axis axis = { .origin = 1, .end = 2, .mark = 1 };

	ARRAY_FOREACH(change, comparison->changes, comparison->count)
		axis.end = fmax(axis.end, HEADROOM * change->ratio.value);
	open_chart(out, "B against A",
		   "The dashed line is no change. Green is better, red worse, grey within noise.");
	ARRAY_FOREACH(change, comparison->changes, comparison->count) {
		char label[sizeof(change->row->title) + 16];

		snprintf(label, sizeof(label), "%s: %s", change->row->title, change->measure);
		put_bar(out, label, verdict_ids[change->verdict], change->ratio, axis,
			format_change(change->ratio.value));
	}
	fputs("</div>\n", out);
}

void html_write(const struct report *report, FILE *out)
{
	const struct results *results = report->results;

	put_opening(out, report);
	if (!results) {
		put_change_chart(out, report->comparison);
	} else if (results->kind == RUN_MATRIX) {
		const struct row *best = recommend(results).best;

		put_heat_map(out, results, best);
		put_score_chart(out, results, best);
	} else {
		put_ratio_chart(out, results);
		put_rate_chart(out, results);
	}
	put_closing(out, report);
}

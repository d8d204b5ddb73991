// SPDX-License-Identifier: BSD-2-Clause
/* A table as an SVG chart: its rows along the x axis, and a series for each plotted column. */
#include "report/result_table.h"

#include <math.h>
#include <string.h>

#define WIDTH 760
#define HEIGHT 420
#define LEFT 64.0
#define RIGHT (WIDTH - 20.0)
#define TOP 76.0
#define BOTTOM (HEIGHT - 76.0)
#define LETTER_WIDTH 6.8

/* Okabe and Ito's colours, which colour-blind readers can tell apart. */
static const char *const colours[] = { "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00" };

struct plot {
	const struct result_table *table;
	FILE *out;
	size_t columns[ARRAY_SIZE(colours)];
	size_t series;
	double tick;
	double top;  /* the value at the top of the axis */
	double band; /* the width that a row has */
};

static double value_at(const struct plot *plot, size_t row, size_t series)
{
	return fmax(0, plot->table->rows[row].cells[plot->columns[series]]);
}

static double x_of(const struct plot *plot, size_t row)
{
	return LEFT + (row + 0.5) * plot->band;
}

static double y_of(const struct plot *plot, double value)
{
	return BOTTOM - value / plot->top * (BOTTOM - TOP);
}

/* Picks a tick of 1, 2 or 5 times a power of ten that gives up to eight grid lines. */
static void choose_scale(struct plot *plot)
{
	double most = 0.001;

	for (size_t row = 0; row < plot->table->row_count; row++) {
		double stack = 0;

		for (size_t series = 0; series < plot->series; series++) {
			stack += value_at(plot, row, series);
			most = fmax(most, plot->table->form->plot == PLOT_STACKS
						  ? stack
						  : value_at(plot, row, series));
		}
	}

	double power = pow(10, floor(log10(most / 8)));
	double steps = most / 8 / power;

	plot->tick = power * (steps > 5 ? 10 : steps > 2 ? 5 : 2);
	plot->top = ceil(most / plot->tick) * plot->tick;
}

static void draw_legend(const struct plot *plot)
{
	double x = LEFT;

	for (size_t series = 0; series < plot->series; series++) {
		const char *name = plot->table->form->columns[plot->columns[series]].series;

		fprintf(plot->out,
			"<rect x=\"%.1f\" y=\"44\" width=\"12\" height=\"12\" fill=\"%s\"/>"
			"<text x=\"%.1f\" y=\"54\">%s</text>\n",
			x, colours[series], x + 17, name);
		x += 36 + strlen(name) * LETTER_WIDTH;
	}
}

/* A label's words after a comma go on a second line. Crowded labels are thinned out. */
static void draw_labels(const struct plot *plot)
{
	size_t every = plot->band < 36 ? 3 : 1;

	for (size_t row = 0; row < plot->table->row_count; row += every) {
		const char *label = plot->table->rows[row].label;
		int first = strcspn(label, ",");

		fprintf(plot->out,
			"<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"middle\">%.*s</text>\n",
			x_of(plot, row), BOTTOM + 18, first, label);
		if (label[first])
			fprintf(plot->out,
				"<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"middle\">%s</text>\n",
				x_of(plot, row), BOTTOM + 34, label + first + 2);
	}
}

static void draw_axes(const struct plot *plot)
{
	for (int i = 0; i <= lround(plot->top / plot->tick); i++) {
		double y = y_of(plot, i * plot->tick);

		fprintf(plot->out,
			"<path d=\"M%.0f %.1fH%.0f\" stroke=\"%s\"/>"
			"<text x=\"%.0f\" y=\"%.1f\" text-anchor=\"end\">%g</text>\n",
			LEFT, y, RIGHT, i ? "#ddd" : "#333", LEFT - 6, y + 4, i * plot->tick);
	}
	fprintf(plot->out,
		"<text x=\"%.0f\" y=\"%d\" text-anchor=\"middle\">%s</text>\n"
		"<text transform=\"translate(18 %.0f) rotate(-90)\" text-anchor=\"middle\">%s</text>\n",
		(LEFT + RIGHT) / 2, HEIGHT - 16, plot->table->form->rows, (TOP + BOTTOM) / 2,
		plot->table->form->plot_unit);
}

static void draw_line(const struct plot *plot, size_t series)
{
	fprintf(plot->out, "<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"2\" points=\"",
		colours[series]);
	for (size_t row = 0; row < plot->table->row_count; row++)
		fprintf(plot->out, "%.1f,%.1f ", x_of(plot, row),
			y_of(plot, value_at(plot, row, series)));
	fputs("\"/>\n", plot->out);
	for (size_t row = 0; row < plot->table->row_count; row++)
		fprintf(plot->out, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3\" fill=\"%s\"/>\n",
			x_of(plot, row), y_of(plot, value_at(plot, row, series)), colours[series]);
}

static void draw_bars(const struct plot *plot, size_t series)
{
	bool stacked = plot->table->form->plot == PLOT_STACKS;
	double group = plot->band * 0.7;
	double width = stacked ? group : group / plot->series;

	for (size_t row = 0; row < plot->table->row_count; row++) {
		double base = 0, value = value_at(plot, row, series);

		for (size_t below = 0; stacked && below < series; below++)
			base += value_at(plot, row, below);
		fprintf(plot->out,
			"<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" fill=\"%s\"/>\n",
			x_of(plot, row) - group / 2 + (stacked ? 0 : series * width),
			y_of(plot, base + value), width, BOTTOM - y_of(plot, value),
			colours[series]);
	}
}

void result_table_plot(const struct result_table *table, FILE *out)
{
	const struct result_form *form = table->form;
	struct plot plot = { .table = table,
			     .out = out,
			     .band = (RIGHT - LEFT) / table->row_count };

	for (size_t c = 0; form->columns[c].key && plot.series < ARRAY_SIZE(colours); c++)
		if (form->columns[c].series)
			plot.columns[plot.series++] = c;
	choose_scale(&plot);
	fprintf(out,
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
		"viewBox=\"0 0 %d %d\" font-family=\"sans-serif\" font-size=\"12\">\n"
		"<title>%s</title>\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
		"<text x=\"%.0f\" y=\"26\" font-size=\"16\">%s (%s)</text>\n",
		WIDTH, HEIGHT, WIDTH, HEIGHT, form->title, LEFT, form->title,
		result_table_kind(table));
	draw_legend(&plot);
	draw_axes(&plot);
	draw_labels(&plot);
	for (size_t series = 0; series < plot.series; series++) {
		if (form->plot == PLOT_LINES)
			draw_line(&plot, series);
		else
			draw_bars(&plot, series);
	}
	fputs("</svg>\n", out);
}

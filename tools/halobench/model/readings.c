// SPDX-License-Identifier: BSD-2-Clause
#include "model/readings.h"

struct params reading_params(const struct params *params, unsigned int reading)
{
	struct params p = *params;

	if (reading != READING_AS_SET) {
		p.first_match = !(reading & READING_EVERY_TUPLE);
		p.query_overlap = reading & READING_OVERLAP ? p.query_lookups : 1;
		p.stated_saving = !!(reading & READING_SAVING);
	}
	return p;
}

struct figure figure_of(double value)
{
	struct figure figure;

	for (int i = 0; i <= READINGS; i++)
		figure.under[i] = value;
	return figure;
}

struct figure figure_divide(struct figure dividend, struct figure divisor)
{
	for (int i = 0; i <= READINGS; i++)
		dividend.under[i] /= divisor.under[i];
	return dividend;
}

struct range figure_range(struct figure figure)
{
	struct range range = { NAN, NAN };

	for (int i = 0; i < READINGS; i++) {
		range.least = fmin(range.least, figure.under[i]);
		range.most = fmax(range.most, figure.under[i]);
	}
	return range;
}

/* Whether the method can tell two readings apart on this workload. */
static bool differ(const struct params *a, const struct params *b, enum method method,
		   const struct workload *workload)
{
	bool in_order = method == METHOD_SOFTWARE || method == METHOD_BLOCKING;
	bool on_engine = method == METHOD_BLOCKING || method == METHOD_NONBLOCKING;

	return (in_order && workload->tables > 1 && a->first_match != b->first_match) ||
	       (on_engine && a->stated_saving != b->stated_saving) ||
	       (method == METHOD_NONBLOCKING && a->query_overlap != b->query_overlap);
}

struct figure figure_cycles(struct simulation *simulation, enum method method)
{
	const struct params *as_set = simulation->params;
	struct params each[READINGS + 1];
	struct figure cycles;

	for (int i = 0; i <= READINGS; i++) {
		int like = 0;

		each[i] = reading_params(as_set, i);
		while (like < i && differ(&each[like], &each[i], method, simulation->workload))
			like++;
		simulation->params = &each[i];
		cycles.under[i] =
			like < i ? cycles.under[like] : simulation_run(simulation, method).cycles;
	}
	simulation->params = as_set;
	return cycles;
}

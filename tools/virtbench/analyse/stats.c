// SPDX-License-Identifier: BSD-2-Clause
#include "analyse/stats.h"

#include <assert.h>
#include <math.h>

#define SIMPSON_STEPS 64
#define NEWTON_STEPS_MAX 40

struct moments {
	double mean;
	double variance_of_mean;
	double degrees;
};

const char *const verdict_ids[] = { "noise", "better", "worse" };

enum verdict verdict_of(struct estimate ratio)
{
	if (ratio.low > 1)
		return VERDICT_BETTER;
	return ratio.high < 1 ? VERDICT_WORSE : VERDICT_NOISE;
}

void series_add(struct series *series, double value)
{
	assert(series->count < SERIES_MAX && value > 0);
	series->values[series->count++] = value;
}

struct series series_ratio(const struct series *a, const struct series *b)
{
	struct series ratio = { 0 };

	for (size_t i = 0; i < a->count && i < b->count; i++)
		series_add(&ratio, a->values[i] / b->values[i]);
	return ratio;
}

/*
 * With t = sqrt(degrees) * tan(angle), Student's density is proportional to
 * cos(angle) ^ (degrees - 1): smooth, and over a finite range.
 */
static double density(double angle, double degrees)
{
	return pow(cos(angle), degrees - 1);
}

static double mass_between(double from, double to, double degrees)
{
	double step = (to - from) / SIMPSON_STEPS;
	double sum = density(from, degrees) + density(to, degrees);

	for (int i = 1; i < SIMPSON_STEPS; i++)
		sum += (i % 2 ? 4 : 2) * density(from + i * step, degrees);
	return sum * step / 3;
}

/*
 * GSL has this, but would put virtbench under the GPL and add megabytes for one function.
 * The density only falls, so Newton's method never steps past the answer.
 */
double stats_student_t(double confidence, double degrees)
{
	double whole = sqrt(M_PI) / 2 * exp(lgamma(degrees / 2) - lgamma((degrees + 1) / 2));
	double missing = confidence * whole, angle = 0;

	for (int i = 0; i < NEWTON_STEPS_MAX && missing > 1e-12; i++) {
		double next = angle + missing / density(angle, degrees);

		missing -= mass_between(angle, next, degrees);
		angle = next;
	}
	return sqrt(degrees) * tan(angle);
}

double stats_joint_confidence(double intervals)
{
	return 1 - (1 - STATS_CONFIDENCE) / fmax(intervals, 1);
}

static struct moments log_moments(const struct series *series)
{
	double count = series->count, sum = 0, squares = 0;

	if (!series->count)
		return (struct moments){ NAN, NAN, 0 };
	for (size_t i = 0; i < series->count; i++)
		sum += log(series->values[i]);
	if (series->count == 1)
		return (struct moments){ sum, NAN, 0 };
	for (size_t i = 0; i < series->count; i++)
		squares += pow(log(series->values[i]) - sum / count, 2);
	return (struct moments){ sum / count, squares / (count - 1) / count, count - 1 };
}

static struct estimate estimate_from(struct moments moments, double confidence)
{
	double margin = NAN;

	if (!isnan(moments.variance_of_mean))
		margin = stats_student_t(confidence, moments.degrees) *
			 sqrt(moments.variance_of_mean);
	return (struct estimate){ exp(moments.mean), exp(moments.mean - margin),
				  exp(moments.mean + margin) };
}

struct estimate stats_mean(const struct series *series)
{
	return estimate_from(log_moments(series), STATS_CONFIDENCE);
}

struct estimate stats_paired_ratio(const struct series *a, const struct series *b,
				   double confidence)
{
	struct series ratio = series_ratio(a, b);

	return estimate_from(log_moments(&ratio), confidence);
}

struct estimate stats_unpaired_ratio(const struct series *a, const struct series *b,
				     double confidence)
{
	struct moments x = log_moments(a), y = log_moments(b);
	struct moments difference = { x.mean - y.mean, x.variance_of_mean + y.variance_of_mean, 1 };

	if (difference.variance_of_mean > 0)
		difference.degrees = pow(difference.variance_of_mean, 2) /
				     (pow(x.variance_of_mean, 2) / x.degrees +
				      pow(y.variance_of_mean, 2) / y.degrees);
	return estimate_from(difference, confidence);
}

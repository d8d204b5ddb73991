/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Confidence intervals for rates. Noise scales a rate rather than adds to it, so everything is
 * worked out on logarithms: means are geometric, and an interval never reaches below zero.
 */
#pragma once

#include <stddef.h>

#define SERIES_MAX 100
#define STATS_CONFIDENCE 0.95

/* One positive rate for each round. */
struct series {
	size_t count;
	double values[SERIES_MAX];
};

/* The value is NAN without samples; the bounds are NAN with fewer than two. */
struct estimate {
	double value;
	double low;
	double high;
};

void series_add(struct series *series, double value);

/* a / b for each round that both have. */
struct series series_ratio(const struct series *a, const struct series *b);

struct estimate stats_mean(const struct series *series);

/* a / b for rates taken side by side, so that drift common to a round cancels. */
struct estimate stats_paired_ratio(const struct series *a, const struct series *b,
				   double confidence);

/* a / b for rates from separate runs, by Welch's method. */
struct estimate stats_unpaired_ratio(const struct series *a, const struct series *b,
				     double confidence);

/* The confidence to ask of each of several intervals for all to hold at STATS_CONFIDENCE. */
double stats_joint_confidence(double intervals);

/* The t within which, either side of zero, Student's distribution has that much of its mass. */
double stats_student_t(double confidence, double degrees);

enum verdict {
	VERDICT_NOISE,
	VERDICT_BETTER,
	VERDICT_WORSE
};

/* Whether a ratio's interval lies wholly above 1, or wholly below. */
enum verdict verdict_of(struct estimate ratio);
extern const char *const verdict_ids[];

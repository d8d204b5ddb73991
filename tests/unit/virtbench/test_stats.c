// SPDX-License-Identifier: BSD-2-Clause
#include "check_main.h"
#include "analyse/compare.h"
#include "report/output.h"
#include "common/config/units.h"

#include <math.h>

#define TRIALS 1000

static struct series noisy(unsigned short *seed, size_t count, double level, double spread)
{
	struct series series = { 0 };

	while (series.count < count) {
		double radius = sqrt(-2 * log(1 - erand48(seed)));

		series_add(&series, level * exp(spread * radius * cos(2 * M_PI * erand48(seed))));
	}
	return series;
}

START_TEST(student_t_matches_the_tables)
{
	ck_assert_double_eq_tol(stats_student_t(0.95, 1), 12.706, 0.001);
	ck_assert_double_eq_tol(stats_student_t(0.95, 2), 4.303, 0.001);
	ck_assert_double_eq_tol(stats_student_t(0.95, 99), 1.984, 0.001);
	ck_assert_double_eq_tol(stats_student_t(0.999, 5), 6.869, 0.001);
	ck_assert_double_eq_tol(stats_student_t(0.999, 1), 636.619, 0.001);
	ck_assert_double_eq_tol(stats_student_t(0.999, 2), 31.599, 0.001);
	ck_assert_double_eq_tol(stats_student_t(0.999, 120), 3.373, 0.001);
}
END_TEST

START_TEST(too_few_samples_give_no_interval)
{
	struct series series = { 0 };

	ck_assert_double_nan(stats_mean(&series).value);
	series_add(&series, 2);
	ck_assert_double_eq_tol(stats_mean(&series).value, 2, 1e-9);
	ck_assert_double_nan(stats_mean(&series).low);
	series_add(&series, 8);
	ck_assert_double_eq_tol(stats_mean(&series).value, 4, 1e-9);
	ck_assert_double_gt(stats_mean(&series).low, 0);
}
END_TEST

START_TEST(intervals_cover_the_truth_as_often_as_they_say)
{
	unsigned short seed[3] = { 1, 2, 3 };
	int paired = 0, unpaired = 0;

	for (int i = 0; i < TRIALS; i++) {
		struct series host = noisy(seed, 6, 100, 0.05), guest = noisy(seed, 6, 70, 0.2);
		struct estimate a = stats_paired_ratio(&guest, &host, STATS_CONFIDENCE);
		struct estimate b = stats_unpaired_ratio(&guest, &host, STATS_CONFIDENCE);

		paired += a.low < 0.7 && a.high > 0.7;
		unpaired += b.low < 0.7 && b.high > 0.7;
	}
	ck_assert_double_eq_tol((double)paired / TRIALS, STATS_CONFIDENCE, 0.02);
	ck_assert_double_eq_tol((double)unpaired / TRIALS, STATS_CONFIDENCE, 0.02);
}
END_TEST

START_TEST(pairing_cancels_drift)
{
	struct series host = { 3, { 100, 200, 400 } }, guest = { 3, { 90, 180, 360 } };

	ck_assert_double_eq_tol(stats_paired_ratio(&guest, &host, 0.95).low, 0.9, 1e-6);
	ck_assert_int_eq(verdict_of(stats_paired_ratio(&guest, &host, 0.95)), VERDICT_WORSE);
	ck_assert_int_eq(verdict_of(stats_unpaired_ratio(&guest, &host, 0.95)), VERDICT_NOISE);
}
END_TEST

static struct results noisy_run(unsigned short *seed)
{
	struct results results = results_new(RUN_PROBES);

	for (char id[] = "a"; *id < 'g'; (*id)++) {
		struct row *row = results_add_row(&results, id, id, "B/s");

		row->host = noisy(seed, 6, 100, 0.1);
		row->guest = noisy(seed, 6, 70, 0.1);
	}
	return results;
}

/* Judged one by one at 95%, the 18 figures would raise an alarm in about half of the trials. */
START_TEST(like_runs_seldom_compare_as_changed)
{
	unsigned short seed[3] = { 4, 5, 6 };
	int alarms = 0;

	for (int trial = 0; trial < 40; trial++) {
		CLEAR(results_clear) struct results a = noisy_run(seed), b = noisy_run(seed);
		struct comparison comparison;
		struct error error;
		bool changed = false;

		ck_assert_int_eq(compare(&a, &b, &comparison, &error), 0);
		ck_assert_uint_eq(comparison.count, 18);
		for (size_t i = 0; i < comparison.count; i++)
			changed |= comparison.changes[i].verdict != VERDICT_NOISE;
		alarms += changed;
	}
	ck_assert_int_le(alarms, 5);
}
END_TEST

START_TEST(time_left_follows_the_pace)
{
	struct progress progress = { .planned_s = 100 };

	ck_assert_double_eq(progress_left_s(&progress, 0), 100);
	progress.done_s = 20;
	ck_assert_double_eq(progress_left_s(&progress, 40 * NS_PER_S), 160);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("virtbench statistics");
	TCase *tests = tcase_create("all");

	tcase_set_timeout(tests, 300);
	tcase_add_test(tests, student_t_matches_the_tables);
	tcase_add_test(tests, too_few_samples_give_no_interval);
	tcase_add_test(tests, intervals_cover_the_truth_as_often_as_they_say);
	tcase_add_test(tests, pairing_cancels_drift);
	tcase_add_test(tests, like_runs_seldom_compare_as_changed);
	tcase_add_test(tests, time_left_follows_the_pace);
	suite_add_tcase(suite, tests);
	return suite;
}

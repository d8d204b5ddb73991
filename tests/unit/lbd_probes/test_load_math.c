// SPDX-License-Identifier: BSD-2-Clause
#include <math.h>
#include <stdlib.h>

#include "check_main.h"
#include "decide/load.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define TICKS(user, idle, wait)                             \
	(&(struct load_ticks){ { [LOAD_TICK_USER] = (user), \
				 [LOAD_TICK_IDLE] = (idle), \
				 [LOAD_TICK_WAIT] = (wait) } })

START_TEST(counters_wrap_restart_and_stand_still)
{
	double idle = -1;

	ck_assert_int_eq(load_ticks_compare(TICKS(5, UINT32_MAX - 9, 0), TICKS(15, 20, 0), &idle),
			 LOAD_TICKS_MOVED);
	ck_assert_double_eq(idle, 0.75);
	ck_assert_int_eq(load_ticks_compare(TICKS(5, 5, 9), TICKS(10, 10, 8), &idle),
			 LOAD_TICKS_MOVED);
	ck_assert_double_eq(idle, 0.5);
	ck_assert_int_eq(load_ticks_compare(TICKS(5, 5, 5), TICKS(5, 5, 5), &idle),
			 LOAD_TICKS_SAME);
	ck_assert_int_eq(load_ticks_compare(TICKS(0, 0, 0), TICKS(0, 0, 0), &idle),
			 LOAD_TICKS_SAME);
	ck_assert_int_eq(load_ticks_compare(TICKS(0, 0, 0), TICKS(5, 5, 0), &idle),
			 LOAD_TICKS_RESTARTED);
	ck_assert_int_eq(load_ticks_compare(TICKS(900, 900, 0), TICKS(5, 5, 0), &idle),
			 LOAD_TICKS_RESTARTED);
}
END_TEST

START_TEST(system_time_counts_once_where_the_agent_also_gives_its_parts)
{
	struct load_ticks before = *TICKS(1, 1, 0), after = *TICKS(11, 51, 0);
	double idle = -1;

	after.count[LOAD_TICK_SYSTEM] = 40;
	ck_assert_int_eq(load_ticks_compare(&before, &after, &idle), LOAD_TICKS_MOVED);
	ck_assert_double_eq(idle, 0.5);
	after.count[LOAD_TICK_KERNEL] = 30;
	after.count[LOAD_TICK_INTERRUPT] = 10;
	ck_assert_int_eq(load_ticks_compare(&before, &after, &idle), LOAD_TICKS_MOVED);
	ck_assert_double_eq(idle, 0.5);
}
END_TEST

/* Every step between tenths, up and down. */
START_TEST(covers_nine_tenths_of_a_step_in_three_readings)
{
	for (int tenths = 0; tenths <= 10; tenths++) {
		double from = fmax(_i / 10.0, LOAD_FLOOR);
		double to = fmax(tenths / 10.0, LOAD_FLOOR);
		struct load_smoother smoother = { 0 };

		load_smoother_add(&smoother, _i / 10.0);
		ck_assert_double_eq(smoother.share, from);
		for (int poll = 0; poll < 3; poll++)
			load_smoother_add(&smoother, tenths / 10.0);
		ck_assert_double_le(fabs(smoother.share - to), fmax(0.1 * fabs(from - to), 0.04));
		ck_assert_double_ge(smoother.share, LOAD_FLOOR);
	}
}
END_TEST

START_TEST(reaches_the_floor_without_a_long_tail)
{
	struct load_smoother smoother = { 0 };

	load_smoother_add(&smoother, 0.75);
	for (int poll = 0; poll < 5; poll++)
		load_smoother_add(&smoother, 0);
	ck_assert_double_lt(smoother.share, 1.03 * LOAD_FLOOR);
}
END_TEST

START_TEST(one_wild_reading_moves_a_busy_backend_little)
{
	struct load_smoother smoother = { 0 };

	load_smoother_add(&smoother, 0.1);
	load_smoother_add(&smoother, 1);
	ck_assert_double_lt(smoother.share, 0.2);
}
END_TEST

/*
 * The closed loop: three backends share a steady demand by their weights, and their readings, with
 * noise, set the weights. At one poll, other work takes half of the largest backend.
 */
enum {
	BACKENDS = 3,
	SHIFT_POLL = 100,
	POLLS = 500,
	SEEDS = 50
};

struct plant {
	double utilisation; /* of the capacity that is left after the shift */
	double late;	    /* the part of a reading that is a poll old */
	int window;	    /* the polls over which the agent averages */
};

typedef void smooth_fn(struct load_smoother *smoother, double free_share);

static double read_agent(const struct plant *plant, const double *history, int poll)
{
	double sum = 0;

	for (int age = 0; age < plant->window; age++) {
		int at = poll > age ? poll - age : 0;

		sum += (1 - plant->late) * history[at] + plant->late * history[at ? at - 1 : 0];
	}
	return sum / plant->window + 0.03 * (drand48() - 0.5);
}

/* Fills in the largest backend's share of the traffic at each poll. Its fair share ends as 0.4. */
static void simulate(const struct plant *plant, smooth_fn *smooth, double traffic[POLLS])
{
	static const double cores[BACKENDS] = { 2, 4, 8 };
	struct load_smoother smoothers[BACKENDS] = { 0 };
	double history[BACKENDS][POLLS];

	for (int poll = 0; poll < POLLS; poll++) {
		double weights[BACKENDS];
		double total = 0;

		for (int i = 0; i < BACKENDS; i++) {
			weights[i] = cores[i] * (poll ? smoothers[i].share : 1);
			total += weights[i];
		}
		for (int i = 0; i < BACKENDS; i++) {
			double other_work = i == 2 && poll >= SHIFT_POLL ? 4 : 0;
			double busy = other_work + 10 * plant->utilisation * weights[i] / total;

			history[i][poll] = fmax(1 - busy / cores[i], 0);
			smooth(&smoothers[i], read_agent(plant, history[i], poll));
		}
		traffic[poll] = weights[2] / total;
	}
}

static double worst_error(const double traffic[POLLS], int from_poll)
{
	double worst = 0;

	for (int poll = from_poll; poll < POLLS; poll++)
		worst = fmax(worst, fabs(traffic[poll] - 0.4));
	return worst;
}

static const struct {
	double utilisation;
	int window;
	int settled_after; /* polls */
} loops[] = {
	{ 0.3, 1, 3 },	 { 0.5, 1, 4 },	  { 0.6, 1, 10 },  { 0.7, 1, 10 },
	{ 0.75, 1, 25 }, { 0.8, 1, 25 },  { 0.85, 1, 25 }, { 0.9, 1, 25 },
	{ 0.95, 1, 25 }, { 0.5, 12, 20 }, { 0.7, 12, 45 },
};

START_TEST(the_closed_loop_settles_on_the_fair_share)
{
	int lags = loops[_i].window == 1 ? 3 : 1;
	double traffic[POLLS];

	for (int run = 0; run < lags * SEEDS; run++) {
		struct plant plant = { loops[_i].utilisation, 0.5 * (run % lags),
				       loops[_i].window };

		srand48(1 + run / lags);
		simulate(&plant, load_smoother_add, traffic);
		ck_assert_double_lt(worst_error(traffic, SHIFT_POLL + loops[_i].settled_after),
				    0.04);
	}
}
END_TEST

static void halve_the_gap(struct load_smoother *smoother, double free_share)
{
	smoother->share += (fmax(free_share, LOAD_FLOOR) - smoother->share) / 2;
}

START_TEST(a_fixed_factor_that_is_as_quick_oscillates_in_that_loop)
{
	double traffic[POLLS];

	srand48(1);
	simulate(&(struct plant){ 0.8, 1, 1 }, halve_the_gap, traffic);
	ck_assert_double_gt(worst_error(traffic, POLLS - 50), 0.15);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("load math");
	TCase *tests = tcase_create("pure");

	tcase_add_test(tests, counters_wrap_restart_and_stand_still);
	tcase_add_test(tests, system_time_counts_once_where_the_agent_also_gives_its_parts);
	tcase_add_loop_test(tests, covers_nine_tenths_of_a_step_in_three_readings, 0, 11);
	tcase_add_test(tests, reaches_the_floor_without_a_long_tail);
	tcase_add_test(tests, one_wild_reading_moves_a_busy_backend_little);
	tcase_add_loop_test(tests, the_closed_loop_settles_on_the_fair_share, 0, COUNT(loops));
	tcase_add_test(tests, a_fixed_factor_that_is_as_quick_oscillates_in_that_loop);
	suite_add_tcase(suite, tests);
	return suite;
}

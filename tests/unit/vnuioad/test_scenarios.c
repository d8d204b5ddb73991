// SPDX-License-Identifier: BSD-2-Clause
/* Properties that hold over seeded random hosts. bench/vnuioad judges 1,000 others. */
#include "check_main.h"
#include "trial.h"

#define SEEDS 40

START_TEST(no_harm_and_no_late_move)
{
	double local_pps = 0, unaided_pps = 0, best_pps = 0;

	for (unsigned int seed = _i * SEEDS; seed < (_i + 1U) * SEEDS; seed++) {
		struct trial trial = trial_run(seed, 0.1 * _i, false);
		const struct trial_result *ours = &trial.results[PLACER_VNUIOAD];

		ck_assert_msg(ours->harm <= TRIAL_WAIT_RULE, "seed %u harms a guest", seed);
		ck_assert_msg(!ours->overfills, "seed %u overfills a node", seed);
		ck_assert_msg(ours->fullest_cpu < 0.82 / (1 - 0.1 * _i), "seed %u crowds a node",
			      seed);
		ck_assert_msg(!ours->late_moves, "seed %u does not settle", seed);
		local_pps += ours->local_pps;
		unaided_pps += trial.results[PLACER_NONE].local_pps;
		best_pps += trial.best_pps;
	}
	/* So few hosts scatter by some points around the benchmark's figure. */
	ck_assert_double_ge(local_pps, 0.9 * best_pps);
	ck_assert_double_lt(unaided_pps, 0.5 * best_pps);
}
END_TEST

START_TEST(the_judge_sees_the_harm_of_a_static_binding)
{
	double harm = 0;

	for (unsigned int seed = 0; seed < 3; seed++) {
		struct trial trial = trial_run(seed, 0, true);

		harm = MAX(harm, trial.results[PLACER_STATIC].harm);
	}
	ck_assert_double_gt(harm, TRIAL_WAIT_RULE);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("scenarios");
	TCase *tests = tcase_create("scenarios");

	tcase_set_timeout(tests, 540);
	tcase_add_loop_test(tests, no_harm_and_no_late_move, 0, 2);
	tcase_add_test(tests, the_judge_sees_the_harm_of_a_static_binding);
	suite_add_tcase(suite, tests);
	return suite;
}

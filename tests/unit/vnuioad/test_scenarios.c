// SPDX-License-Identifier: BSD-2-Clause
/* Properties that hold over seeded random hosts. bench/vnuioad runs all 1,000 seeds. */
#include "check_main.h"
#include "trial.h"

#define SEEDS 150
#define LOCAL_SHARE_FLOOR 0.95

START_TEST(steady_load)
{
	double local_pps = 0, best_pps = 0;

	for (unsigned int seed = 0; seed < SEEDS; seed++) {
		struct trial trial = trial_run(seed, 0);

		ck_assert_msg(!trial.overfills, "seed %u overfills a node", seed);
		ck_assert_msg(!trial.late_moves, "seed %u does not settle", seed);
		local_pps += trial.searched ? trial.local_pps : 0;
		best_pps += trial.best_pps;
	}
	ck_assert_double_gt(best_pps, 0);
	ck_assert_double_ge(local_pps, LOCAL_SHARE_FLOOR * best_pps);
}
END_TEST

/* One needs the room that a leaving guest was only promised, and one its losers sent elsewhere. */
static const unsigned int tight_seeds[] = { 308, 148 };

START_TEST(nearly_full_hosts_reach_the_floor_alone)
{
	struct trial trial = trial_run(tight_seeds[_i], 0);

	ck_assert_double_gt(trial.best_pps, 0);
	ck_assert_double_ge(trial.local_pps, LOCAL_SHARE_FLOOR * trial.best_pps);
}
END_TEST

START_TEST(noisy_load)
{
	for (unsigned int seed = 0; seed < SEEDS / 10; seed++) {
		struct trial trial = trial_run(seed, 0.1);

		ck_assert_msg(!trial.overfills && !trial.late_moves, "seed %u", seed);
	}
}
END_TEST

/* Without the longer wait after withdrawn targets, one gets in late, and one is sent to and fro. */
static const unsigned int marginal_seeds[] = { 100, 115 };

START_TEST(noise_at_a_limit_causes_no_late_move)
{
	ck_assert_int_eq(trial_run(marginal_seeds[_i], 0.1).late_moves, 0);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("scenarios");
	TCase *tests = tcase_create("scenarios");

	tcase_set_timeout(tests, 540);
	tcase_add_test(tests, steady_load);
	tcase_add_loop_test(tests, nearly_full_hosts_reach_the_floor_alone, 0,
			    ARRAY_SIZE(tight_seeds));
	tcase_add_test(tests, noisy_load);
	tcase_add_loop_test(tests, noise_at_a_limit_causes_no_late_move, 0,
			    ARRAY_SIZE(marginal_seeds));
	suite_add_tcase(suite, tests);
	return suite;
}

// SPDX-License-Identifier: BSD-2-Clause
#include "check_main.h"
#include "common/config/units.h"
#include "decide/load.h"

static const struct load_options cpu = { .interval_ns = 5 * NS_PER_S, .stale_ns = 30 * NS_PER_S };
static struct load_track track;
static const struct load_status *const status = &track.status;

static void setup(void)
{
	track = (struct load_track){ 0 };
}

static struct load_sample counters(uint32_t second, uint32_t user, uint32_t idle)
{
	return (struct load_sample){
		.cores = 4,
		.has_uptime = true,
		.uptime_cs = second * 100,
		.has_ticks = true,
		.ticks = { { [LOAD_TICK_USER] = user, [LOAD_TICK_IDLE] = idle } },
	};
}

static void poll_at(uint32_t second, uint32_t user, uint32_t idle)
{
	struct load_sample sample = counters(second, user, idle);

	load_track_sample(&track, &cpu, &sample, second * NS_PER_S);
}

START_TEST(the_zeros_of_a_new_agent_are_no_basis)
{
	poll_at(1, 0, 0);
	poll_at(2, 0, 0);
	poll_at(6, 90000, 100);
	ck_assert_int_eq(status->state, LOAD_WAITING);
	poll_at(11, 90500, 1600);
	ck_assert_int_eq(status->state, LOAD_FRESH);
	ck_assert_double_eq(status->free_cores, 3);
	ck_assert_uint_eq(status->failures, 0);
}
END_TEST

START_TEST(a_reboot_is_no_reading_even_if_it_looks_like_a_wrap)
{
	struct load_sample rebooted = counters(1, 10, 10);

	poll_at(100, 2500000000, 4000000000);
	poll_at(105, 2500001000, 4000001000);
	load_track_sample(&track, &cpu, &rebooted, 110000 * NS_PER_MS);
	ck_assert_double_eq(status->reading, 2);
}
END_TEST

START_TEST(counters_that_stand_still_give_way_to_the_processor_table)
{
	struct load_sample sample = counters(30, 200, 200);

	poll_at(1, 100, 100);
	for (int second = 2; second < 17; second++) {
		poll_at(second, 200, 200);
		ck_assert_int_eq(status->state, LOAD_FRESH);
	}
	poll_at(17, 200, 200);
	ck_assert_int_eq(status->state, LOAD_STALE);
	ck_assert(track.frozen);

	sample.processors = 4;
	sample.processor_percent = 100;
	load_track_sample(&track, &cpu, &sample, 30000 * NS_PER_MS);
	ck_assert_int_eq(status->source, LOAD_SOURCE_PROCESSORS);
	ck_assert_double_eq(status->reading, 3);
}
END_TEST

START_TEST(silence_keeps_the_value_for_the_hold_time)
{
	poll_at(1, 100, 100);
	poll_at(6, 200, 200);
	load_track_failure(&track, &cpu, "no answer", 10000 * NS_PER_MS);
	load_track_failure(&track, &cpu, "no answer", 39999 * NS_PER_MS);
	ck_assert_int_eq(status->state, LOAD_STALE);
	ck_assert_double_eq(status->free_cores, 2);
	ck_assert_str_eq(status->reason, "no answer");
	load_track_failure(&track, &cpu, "no answer", 40000 * NS_PER_MS);
	ck_assert_int_eq(status->state, LOAD_SILENT);

	poll_at(50, 9000, 200);
	ck_assert_int_eq(status->state, LOAD_SILENT);
	poll_at(55, 9000, 700);
	ck_assert_double_eq(status->free_cores, 4);
	ck_assert_str_eq(status->reason, "");
}
END_TEST

START_TEST(an_overloaded_backend_keeps_the_floor)
{
	struct load_options options = { .measure = LOAD_MEASURE_LOADAVG };
	struct load_sample sample = { .cores = 4, .has_loadavg = true, .loadavg = 30 };

	load_track_sample(&track, &options, &sample, 0);
	ck_assert_double_eq(status->reading, 0);
	ck_assert_double_eq(status->free_cores, 4 * LOAD_FLOOR);
}
END_TEST

START_TEST(a_seed_holds_until_the_first_reading)
{
	load_track_seed(&track, 1.5);
	poll_at(1, 100, 100);
	ck_assert_int_eq(status->state, LOAD_STALE);
	ck_assert_double_eq(status->free_cores, 1.5);
	poll_at(6, 100, 200);
	load_track_seed(&track, 1.5);
	ck_assert_double_eq(status->free_cores, 4);
}
END_TEST

START_TEST(neutral_is_the_mean_of_those_with_a_value)
{
	const struct load_status *statuses[] = {
		&(struct load_status){ .state = LOAD_SILENT },
		NULL,
		&(struct load_status){ .state = LOAD_FRESH, .free_cores = 2 },
		&(struct load_status){ .state = LOAD_STALE, .free_cores = 6 },
	};

	ck_assert_double_eq(load_neutral(statuses, 4), 4);
	ck_assert_double_eq(load_neutral(statuses, 2), 1);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("load track");
	TCase *tests = tcase_create("pure");

	tcase_add_checked_fixture(tests, setup, NULL);
	tcase_add_test(tests, the_zeros_of_a_new_agent_are_no_basis);
	tcase_add_test(tests, a_reboot_is_no_reading_even_if_it_looks_like_a_wrap);
	tcase_add_test(tests, counters_that_stand_still_give_way_to_the_processor_table);
	tcase_add_test(tests, silence_keeps_the_value_for_the_hold_time);
	tcase_add_test(tests, an_overloaded_backend_keeps_the_floor);
	tcase_add_test(tests, a_seed_holds_until_the_first_reading);
	tcase_add_test(tests, neutral_is_the_mean_of_those_with_a_value);
	suite_add_tcase(suite, tests);
	return suite;
}

// SPDX-License-Identifier: BSD-2-Clause
/* The timing loop behind halobench and the benchmark against DPDK. */
#include <errno.h>
#include <unistd.h>

#include "check_main.h"
#include "measure/measure.h"

#define OPERATIONS 1000000
#define NAP_US 200000

static size_t nap(const void *context)
{
	(void)context;
	usleep(NAP_US);
	return 0;
}

static size_t answer_wrongly(const void *context)
{
	(void)context;
	return 1;
}

/* A busy machine lengthens the nap, but not the CPU time that it takes. */
START_TEST(leaves_out_the_time_spent_off_the_cpu)
{
	struct contender contender = { "a nap", nap, .operations = OPERATIONS };
	struct error error;

	ck_assert_int_eq(measure(&contender, 1, 1, &error), 0);
	ck_assert_double_lt(contender.ns * OPERATIONS, NAP_US * 1000.0);
}
END_TEST

START_TEST(fails_on_a_wrong_answer)
{
	struct contender contender = { "a guess", answer_wrongly, .operations = OPERATIONS };
	struct error error;

	ck_assert_int_eq(measure(&contender, 1, 1, &error), -EPROTO);
	ck_assert_str_eq(error.text, "a guess gave a wrong answer");
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("measure");
	TCase *cases = tcase_create("measure");

	tcase_add_test(cases, leaves_out_the_time_spent_off_the_cpu);
	tcase_add_test(cases, fails_on_a_wrong_answer);
	suite_add_tcase(suite, cases);
	return suite;
}

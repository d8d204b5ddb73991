// SPDX-License-Identifier: BSD-2-Clause
/* How far the Maglev tables of two balancers differ when their readings of the load do. */
#include <stdio.h>
#include <stdlib.h>

#include "check_main.h"
#include "decide/weights.h"

enum {
	BACKENDS = 20,
	RUNS = 10
};

/* Each backend's free cores are off by a random part of `error`, either way. */
static void fill_table(double error, uint16_t *slots)
{
	struct candidate candidates[BACKENDS];

	for (int i = 0; i < BACKENDS; i++) {
		candidates[i] = (struct candidate){
			.endpoint = { .address.words[3] = htonl(0x0a020001 + i), .port = 80 },
			.id = 1 + i,
			.configured = 1,
			.usable = true,
			.capacity = 4 * (1 + error * (2 * drand48() - 1)),
			.ramp = 1,
		};
	}
	weights_decide(candidates, BACKENDS);
	ck_assert_int_eq(weights_maglev(candidates, BACKENDS, slots), 0);
}

static const double errors[] = { 0.01, 0.1, 0.5 };

START_TEST(tables_differ_by_less_than_the_readings_do)
{
	static uint16_t ours[LB_MAGLEV_SLOTS], theirs[LB_MAGLEV_SLOTS];
	double different = 0;

	srand48(1);
	fill_table(0, ours);
	for (int run = 0; run < RUNS; run++) {
		fill_table(errors[_i], theirs);
		for (int slot = 0; slot < LB_MAGLEV_SLOTS; slot++)
			different +=
				(ours[slot] != theirs[slot]) / (double)(RUNS * LB_MAGLEV_SLOTS);
	}
	printf("readings off by up to %g%%: %.1f%% of the slots differ\n", 100 * errors[_i],
	       100 * different);
	ck_assert_double_gt(different, 0);
	ck_assert_double_lt(different, errors[_i]);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("load and maglev");
	TCase *tests = tcase_create("pure");

	tcase_add_loop_test(tests, tables_differ_by_less_than_the_readings_do, 0,
			    sizeof(errors) / sizeof(errors[0]));
	suite_add_tcase(suite, tests);
	return suite;
}

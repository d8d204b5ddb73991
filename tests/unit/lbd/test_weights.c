// SPDX-License-Identifier: BSD-2-Clause
#include "check_main.h"
#include "plain_tables.h"
#include "common/text.h"
#include "decide/weights.h"

#include <pthread.h>

static struct plain plain;

static void set_weights(const uint32_t *weights, size_t count)
{
	char text[2048] = "[service a]\nlisten = 10.9.9.9:80\n";

	for (size_t i = 0; i < count; i++)
		text_append(text, sizeof(text), "backend = 10.2.0.%zu weight=%u\n", i + 1,
			    weights[i]);
	if (plain.registry)
		plain_reload(&plain, text);
	else
		plain_start(&plain, 256, text);
}

/* The backend's place in the file. */
static uint32_t pick(void)
{
	return lb_pick(&plain.tables, 1, &(struct packet_tuple){}, 1) - 1;
}

START_TEST(every_round_has_the_exact_shares)
{
	unsigned short seed[3] = { _i };
	uint32_t weights[24] = {}, taken[24] = {}, total = 0;
	size_t count = 1 + _i;

	for (size_t i = 0; i < count; i++) {
		weights[i] = nrand48(seed) % (_i % 2 ? 5 : 1000) + (i == 0);
		total += weights[i];
	}
	set_weights(weights, count);
	for (int skipped = 0; skipped < _i % 3; skipped++)
		pick();
	for (uint32_t i = 0; i < total; i++)
		taken[pick()]++;
	ck_assert_mem_eq(taken, weights, count * sizeof(*taken));
	plain_stop(&plain);
}
END_TEST

START_TEST(shares_hold_when_weights_change_after_every_few_flows)
{
	static const uint32_t turns[][2][3] = {
		{ { 1, 1, 2 }, { 1, 2, 1 } },
		{ { 1, 1, 2 }, { 1, 2, 2 } },
		{ { 1000, 1001, 2003 }, { 1007, 998, 1999 } },
	};
	double expected[3] = {};
	uint32_t taken[3] = {};

	for (int poll = 0; poll < 600; poll++) {
		const uint32_t *weights = turns[_i % 3][poll % 2];

		set_weights(weights, 3);
		for (int flow = 0; flow <= _i / 3; flow++) {
			taken[pick()]++;
			for (int i = 0; i < 3; i++)
				expected[i] +=
					(double)weights[i] / (weights[0] + weights[1] + weights[2]);
		}
	}
	for (int i = 0; i < 3; i++)
		ck_assert_double_eq_tol(taken[i], expected[i], 0.08 * expected[i]);
	plain_stop(&plain);
}
END_TEST

static void *pick_many(void *taken)
{
	for (int i = 0; i < 100000; i++)
		__sync_fetch_and_add(&((uint32_t *)taken)[pick()], 1);
	return NULL;
}

START_TEST(shares_are_exact_over_many_cpus)
{
	uint32_t taken[3] = {};
	pthread_t threads[4];

	set_weights((uint32_t[]){ 1, 1, 2 }, 3);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		ck_assert_int_eq(pthread_create(&threads[i], NULL, pick_many, taken), 0);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_join(threads[i], NULL);
	ck_assert_mem_eq(taken, ((uint32_t[]){ 100000, 100000, 200000 }), sizeof(taken));
	plain_stop(&plain);
}
END_TEST

static void make_candidates(struct candidate *candidates, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint32_t address = htonl(0x0a020001 + i);

		candidates[i] = (struct candidate){ { address_from_raw(AF_INET, &address), 80 },
						    i + 1,
						    1,
						    .usable = true,
						    .capacity = 1,
						    .ramp = 1 };
	}
}

START_TEST(backups_load_and_slow_start)
{
	struct candidate c[3];

	make_candidates(c, 3);
	c[2].backup = true;
	c[0].capacity = 4;
	c[1].ramp = weights_ramp(10, 100, 60);
	weights_decide(c, 3);
	ck_assert(c[0].points == 8 && c[1].points == 1 && c[2].points == 0);
	c[0].usable = false;
	c[1].configured = 0;
	weights_decide(c, 3);
	ck_assert(c[0].points == 0 && c[1].points == 0 && c[2].points == 1);
	ck_assert_double_gt(weights_ramp(10, 100, 10), 0);
	ck_assert_double_eq(weights_ramp(10, 100, 110), 1);
}
END_TEST

START_TEST(backups_serve_and_stand_by_in_the_order_of_their_ranks)
{
	struct lb_share shares[4];
	struct candidate c[4];

	make_candidates(c, 4);
	for (int i = 1; i < 4; i++) {
		c[i].backup = true;
		c[i].backup_rank = 10 * i;
	}
	c[0].usable = false;
	weights_decide(c, 4);

	struct lb_schedule schedule = weights_schedule(c, 4, shares);

	ck_assert(c[1].weight == 1 && c[2].weight == 0 && c[3].weight == 0);
	ck_assert(schedule.share_count == 1 && schedule.standby_count == 1);
	ck_assert_uint_eq(shares[1].backend, c[2].id);
}
END_TEST

static uint16_t *maglev_of(struct candidate *candidates, size_t count)
{
	uint16_t *slots = malloc(LB_MAGLEV_SLOTS * sizeof(*slots));

	weights_decide(candidates, count);
	ck_assert_int_eq(weights_maglev(candidates, count, slots), 0);
	return slots;
}

START_TEST(maglev_moves_about_one_share_when_a_backend_goes)
{
	static const size_t counts[] = { 3, 10, 100 };
	size_t count = counts[_i], moved = 0;
	struct candidate candidates[100];

	make_candidates(candidates, count);

	CLEANUP(free) uint16_t *before = maglev_of(candidates, count);

	candidates[1].usable = false;

	CLEANUP(free) uint16_t *after = maglev_of(candidates, count);

	for (size_t slot = 0; slot < LB_MAGLEV_SLOTS; slot++)
		moved += before[slot] != after[slot];
	ck_assert_double_eq_tol((double)moved / LB_MAGLEV_SLOTS, 1.0 / count, 0.01);
}
END_TEST

/* Balancers of different releases serve one address, so the recorded figures may never change. */
START_TEST(maglev_is_weighted_and_the_same_in_any_order_and_release)
{
	struct candidate forwards[4], backwards[4];
	uint32_t taken[5] = {};
	uint64_t digest = 0;

	make_candidates(forwards, 4);
	for (int i = 0; i < 4; i++) {
		forwards[i].configured = i + 1;
		backwards[3 - i] = forwards[i];
	}

	CLEANUP(free) uint16_t *slots = maglev_of(forwards, 4);
	CLEANUP(free) uint16_t *others = maglev_of(backwards, 4);
	struct packet_tuple tuple = { .src.words = { 0, 0, htonl(0xffff), htonl(0x0a010002) },
				      .src_port = htons(4000) };

	ck_assert_mem_eq(slots, others, LB_MAGLEV_SLOTS * sizeof(*slots));
	for (size_t slot = 0; slot < LB_MAGLEV_SLOTS; slot++) {
		taken[slots[slot]]++;
		digest = lb_mix(digest + slots[slot]);
	}
	for (int id = 1; id <= 4; id++)
		ck_assert_double_eq_tol(taken[id], LB_MAGLEV_SLOTS * id / 10.0, 3);
	ck_assert_uint_eq(lb_mix(digest + lb_maglev_slot(&tuple, false)), 15322770897916665911U);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("lbd's weights");
	TCase *test = tcase_create("weights");

	tcase_add_loop_test(test, every_round_has_the_exact_shares, 0, 24);
	tcase_add_loop_test(test, shares_hold_when_weights_change_after_every_few_flows, 0, 9);
	tcase_add_test(test, shares_are_exact_over_many_cpus);
	tcase_add_test(test, backups_load_and_slow_start);
	tcase_add_test(test, backups_serve_and_stand_by_in_the_order_of_their_ranks);
	tcase_add_loop_test(test, maglev_moves_about_one_share_when_a_backend_goes, 0, 3);
	tcase_add_test(test, maglev_is_weighted_and_the_same_in_any_order_and_release);
	suite_add_tcase(suite, test);
	return suite;
}

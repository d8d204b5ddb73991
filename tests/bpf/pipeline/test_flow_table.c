// SPDX-License-Identifier: BSD-2-Clause
/* The pipeline's flow table, where its two parts meet, and under races. */
#include <errno.h>
#include <pthread.h>

#include "check_main.h"
#include "pipeline/internal.h"
#include "run.h"

#define CROWD (3 * NEAR_WAYS)
#define RACERS 3
#define RACE_ROUNDS 100

static struct vnf_pipeline *pipeline;
static struct vnf_flow_key keys[CROWD]; /* all of one bucket, and the first two of one tag */

static struct vnf_pipeline_options options_for(uint32_t max_flows)
{
	return (struct vnf_pipeline_options){ .size = sizeof(struct vnf_pipeline_options),
					      .flags = VNF_PIPELINE_TRACK | VNF_PIPELINE_LABELS,
					      .max_flows = max_flows };
}

static struct near_place place_of(const struct vnf_flow_key *key)
{
	struct packet_tuple sorted;

	pipeline_sort_key(key, &sorted);
	return near_place_of(pipeline->table.near, &sorted);
}

static void set_up(void)
{
	struct vnf_pipeline_options options = options_for(CROWD);
	struct vnf_flow_key key = frame_key("10.0.0.9", 0, "10.0.0.2", 80, IPPROTO_TCP);
	struct near_place first;

	ck_assert_int_eq(vnf_pipeline_new(&options, &pipeline), 0);
	keys[0] = key;
	first = place_of(&key);
	for (uint32_t count = 1, number = 1; count < CROWD; number++) {
		key.src_port = number;
		key.dst_port = 80 + (number >> 16);

		struct near_place place = place_of(&key);

		if (place.number == first.number && (count > 1 || place.tag == first.tag))
			keys[count++] = key;
	}
}

static void tear_down(void)
{
	vnf_pipeline_free(pipeline);
}

static int send_packet(const struct vnf_flow_key *key, uint8_t tcp_flags)
{
	struct frame frame = frame_build(key, (struct frame_details){ .tcp_flags = tcp_flags });

	return run_tc(pipeline->ethernet.ingress, &frame, &(struct __sk_buff){ 0 });
}

static struct vnf_flow flow_of(const struct vnf_flow_key *key)
{
	struct vnf_flow flow = { .size = sizeof(flow) };

	ck_assert_int_eq(vnf_pipeline_get(pipeline, key, &flow), 0);
	return flow;
}

static void sum_flow(void *sums, const struct vnf_flow *flow)
{
	((uint64_t *)sums)[0]++;
	((uint64_t *)sums)[1] += flow->packets[0];
}

static void expect_totals(uint64_t flows, uint64_t packets)
{
	uint64_t sums[2] = { 0 };

	ck_assert_int_eq(vnf_pipeline_walk(pipeline, sum_flow, sums), 0);
	ck_assert_uint_eq(sums[0], flows);
	ck_assert_uint_eq(sums[1], packets);
	ck_assert_uint_eq(pipeline->table.near->flow_count, flows);
}

/* Every other flow is dropped, and each has its number as its label. */
static void fill(void)
{
	for (uint32_t i = 0; i < CROWD; i++) {
		struct vnf_action rule = { sizeof(rule), .flags = i % 2 ? VNF_ACTION_DROP : 0 };

		send_packet(&keys[i], TH_SYN);
		rule.flow_id = flow_of(&keys[i]).id;
		ck_assert_int_eq(vnf_pipeline_set(pipeline, &keys[i], &rule), 0);
		ck_assert_int_eq(
			vnf_pipeline_set_label(pipeline, &keys[i], rule.flow_id, &i, sizeof(i)), 0);
	}
}

static void expect_filled(uint32_t number)
{
	const struct vnf_flow_key *key = &keys[number];
	uint32_t label;

	ck_assert_int_eq(send_packet(key, TH_ACK), number % 2 ? TC_ACT_SHOT : TC_ACT_UNSPEC);
	ck_assert_uint_eq(flow_of(key).packets[0], 2);
	ck_assert_int_eq(vnf_pipeline_get_label(pipeline, key, flow_of(key).id, &label, 4), 4);
	ck_assert_uint_eq(label, number);
}

START_TEST(flows_that_collide_stay_apart_and_share_the_limit)
{
	struct vnf_flow_key other = frame_key("10.7.7.7", 7, "10.0.0.2", 80, IPPROTO_TCP);
	const struct vnf_action pass = { .size = sizeof(pass) };

	fill();
	ck_assert_uint_eq(place_of(keys).bucket->far_flows, CROWD - NEAR_WAYS);
	ck_assert_int_eq(vnf_pipeline_set(pipeline, &other, &pass), -ENOSPC);
	/* The slot that this frees must not tempt a far flow to begin again. */
	ck_assert_int_eq(vnf_pipeline_remove(pipeline, &keys[0], NULL), 0);
	ck_assert_int_eq(vnf_pipeline_set(pipeline, &keys[CROWD - 2], &pass), 0);
	for (uint32_t i = 1; i < CROWD; i++)
		expect_filled(i);
	expect_totals(CROWD - 1, 2ul * (CROWD - 1));
	ck_assert_int_eq(vnf_pipeline_expire(pipeline, 0, 0, NULL, NULL), 0);
	expect_totals(0, 0);
	ck_assert_uint_eq(place_of(keys).bucket->word | place_of(keys).bucket->far_flows, 0);
}
END_TEST

START_TEST(a_syn_replaces_a_closed_flow_in_either_part)
{
	fill();
	for (uint32_t i = 0; i < CROWD; i++) {
		struct vnf_action late = { sizeof(late), flow_of(&keys[i]).id,
					   .flags = VNF_ACTION_DROP };

		send_packet(&keys[i], TH_RST);
		send_packet(&keys[i], TH_SYN);
		ck_assert_int_eq(vnf_pipeline_set(pipeline, &keys[i], &late), -ENOENT);
		ck_assert_int_eq(send_packet(&keys[i], TH_ACK), TC_ACT_UNSPEC);
		ck_assert_int_eq(
			vnf_pipeline_get_label(pipeline, &keys[i], flow_of(&keys[i]).id, &late, 4),
			-ENOENT);
	}
	expect_totals(CROWD, 2ul * CROWD);
}
END_TEST

START_TEST(a_table_of_another_size_gets_all_that_fits)
{
	struct vnf_pipeline_options options = options_for(_i ? CROWD + 1 : 5);
	struct vnf_pipeline *old = pipeline;

	fill();
	ck_assert_int_eq(vnf_pipeline_new(&options, &pipeline), 0);
	ck_assert_int_eq(flow_table_copy(&pipeline->table, &old->table), 0);
	vnf_pipeline_free(old);
	expect_totals(_i ? CROWD : 5, _i ? CROWD : 5);
	for (uint32_t i = 0; _i && i < CROWD; i++)
		expect_filled(i);
}
END_TEST

static pthread_barrier_t barrier;

/* Few enough flows that each racer can claim one more slot of their bucket. */
static void *race(void *is_judge)
{
	const int count = NEAR_WAYS - RACERS;

	for (int round = 0; round < RACE_ROUNDS; round++) {
		pthread_barrier_wait(&barrier);
		for (int i = 1; i <= count; i++)
			send_packet(&keys[i], TH_ACK);
		pthread_barrier_wait(&barrier);
		if (is_judge)
			expect_totals(count, (uint64_t)RACERS * count);
		pthread_barrier_wait(&barrier);
		for (int i = 1; i <= count; i++)
			vnf_pipeline_remove(pipeline, &keys[i], NULL);
	}
	return NULL;
}

START_TEST(racing_cpus_add_and_remove_each_flow_once)
{
	pthread_t others[RACERS - 1];

	pthread_barrier_init(&barrier, NULL, RACERS);
	for (int i = 0; i < RACERS - 1; i++)
		ck_assert_int_eq(pthread_create(&others[i], NULL, race, NULL), 0);
	race(others);
	for (int i = 0; i < RACERS - 1; i++)
		pthread_join(others[i], NULL);
	expect_totals(0, 0);
	ck_assert_uint_eq(place_of(keys).bucket->word | place_of(keys).bucket->far_flows, 0);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("flow table");
	TCase *tests = tcase_create("parts");

	tcase_set_timeout(tests, 120);
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, flows_that_collide_stay_apart_and_share_the_limit);
	tcase_add_test(tests, a_syn_replaces_a_closed_flow_in_either_part);
	tcase_add_loop_test(tests, a_table_of_another_size_gets_all_that_fits, 0, 2);
	tcase_add_test(tests, racing_cpus_add_and_remove_each_flow_once);
	suite_add_tcase(suite, tests);
	return suite;
}

// SPDX-License-Identifier: BSD-2-Clause
/* The model's parts against simple references, and its timing against sums worked by hand. */
#include "check_main.h"

#include "model/flow_register.h"
#include "model/flow_table.h"
#include "model/readings.h"
#include "model/tuples.h"
#include "workload/random.h"
#include "workload/rules.h"

/* Round latencies, and units so fast that nothing queues for them. */
static struct params round_params(void)
{
	struct params p = params_defaults();

	p.llc_cycles = 54;
	p.dram_cycles = 204;
	p.halo_llc_cycles = 10;
	p.halo_dram_cycles = 100;
	p.dispatch_cycles = 40;
	p.lock_cycles = 30;
	p.slice_turn_cycles = 0.001;
	p.dram_turn_cycles = 0.001;
	p.warmup_packets = 200;
	p.measured_packets = 2000;
	return p;
}

START_TEST(cache_is_lru_within_each_set)
{
	uint64_t last_use[64] = { 0 }, random = 1;
	struct cache cache = cache_new(12, 4);

	for (uint64_t now = 1; now < 5000; now++) {
		uint32_t line = 1 + random_below(&random, 24);
		int newer = 0;

		for (uint32_t other = line % 3; other < 64; other += 3)
			newer += last_use[other] > last_use[line];
		ck_assert_int_eq(cache_touch(&cache, line), last_use[line] && newer < 4);
		last_use[line] = now;
	}
	free(cache.lines);
}

START_TEST(calendar_serves_one_request_a_turn)
{
	static struct calendar calendar;

	ck_assert_double_eq(calendar_book(&calendar, 101, 10), 101);
	ck_assert_double_eq(calendar_book(&calendar, 102, 10), 110);
	ck_assert_double_eq(calendar_book(&calendar, 50, 10), 50);
	ck_assert_double_eq(calendar_book(&calendar, 100, 10), 120);
}

/* With two or four buckets, about one set of keys in 300 does not fit under a given hash. */
START_TEST(small_tables_hold_any_flows)
{
	struct vnf_header headers[28] = { 0 };
	size_t count = _i % 2 ? 14 : 28;
	uint64_t random = 1;

	for (int round = 0; round < 3000; round++) {
		for (size_t i = 0; i < count; i++) {
			headers[i].src_port = i;
			headers[i].ip.v4.src = random_below(&random, UINT32_MAX);
		}

		FLOW_TABLE *flows = flow_table_recorded(_i < 2 ? LAYOUT_RTE_HASH : LAYOUT_VNF_TABLE,
							&(struct trace){ headers, NULL, count });

		ck_assert_uint_eq(flows->count, count);
		for (size_t i = 0; flows->reference && i < count; i++)
			if (reference_find(flows->reference, &headers[i], &(struct probe){ 0 }) !=
			    (int64_t)i)
				ck_abort_msg("flow %zu was lost", i);
	}
}

START_TEST(reference_table_keeps_every_key_when_nearly_full)
{
	uint32_t next_line = FIRST_TABLE_LINE, count = 4096 * 0.95, second_buckets = 0;
	struct reference *table = reference_new(4096, sizeof(uint32_t), &next_line);
	struct probe probe;

	ck_assert_uint_eq(next_line, FIRST_TABLE_LINE + 1 + 512 + 4096 * 16 / 64);
	for (uint32_t key = 0; key < count; key++)
		ck_assert_int_eq(reference_add(table, &key), key);
	for (uint32_t key = 0; key < count; key++) {
		ck_assert_int_eq(reference_find(table, &key, &probe), key);
		ck_assert_uint_eq(probe.entries[probe.entry_count - 1],
				  FIRST_TABLE_LINE + 1 + 512 + key / 4);
		second_buckets += probe.buckets_searched - 1;
	}
	ck_assert(second_buckets > 0 && second_buckets < count / 2);
	ck_assert_int_eq(reference_find(table, &count, &probe), -ENOENT);
	ck_assert_uint_eq(probe.buckets_searched, 2);
	reference_free(table);
}

START_TEST(lookups_read_lines_of_their_own_table)
{
	FLOW_TABLE *flows = flow_table_new(_i, reference_capacity_for(3000), IPV4_KEY_BYTES);
	struct probe probe;
	struct packet packet = { .probes = &probe };

	flow_table_fill(flows, 3000);
	for (uint64_t i = 0; i < 1000; i++) {
		flows->workload.trace(flows, i, &packet);
		ck_assert_uint_ge(probe.entry_count, 1);
		ck_assert(probe.buckets_searched == 1 || probe.buckets_searched == 2);
		ck_assert_uint_gt(probe.buckets[0], probe.metadata);
		ck_assert_uint_gt(probe.entries[0], MAX(probe.buckets[0], probe.buckets[1]));
		ck_assert_uint_lt(probe.entries[probe.entry_count - 1], flows->workload.end_line);
	}
}

static struct vnf_rule random_rule(uint32_t id, uint64_t *random)
{
	struct vnf_rule rule = VNF_RULE_INIT;
	bool ipv6 = id % 3 == 0;

	rule.id = id;
	rule.family = ipv6 ? VNF_IPV6 : VNF_IPV4;
	rule.src_prefix_len = random_below(random, 4) * (ipv6 ? 37 : 9);
	rule.dst_prefix_len = random_below(random, 3) * 11;
	for (size_t i = 0; i < sizeof(rule.ip); i++)
		((uint8_t *)&rule.ip)[i] = random_below(random, 2) << 7;
	rule.dst_ports.first = random_below(random, 200);
	rule.dst_ports.last = rule.dst_ports.first + random_below(random, 3);
	rule.protocol = id % 2 ? 6 : VNF_ANY_PROTOCOL;
	return rule;
}

START_TEST(tuple_search_equals_a_linear_search)
{
	static struct vnf_rule rules[2000];
	static struct probe probes[ARRAY_SIZE(rules)];
	struct rule_set set = { rules, ARRAY_SIZE(rules) };
	struct packet packet = { .probes = probes };
	unsigned int stopped_early = 0, missed = 0;
	uint64_t random = 1;

	for (uint32_t id = 0; id < set.count; id++)
		rules[id] = random_rule(id, &random);

	struct tuple_space *space = tuple_space_new(&set, NULL);

	for (uint64_t i = 0; i < 2000; i++) {
		struct vnf_header header = tuple_space_header(space, i);

		ck_assert_uint_ne(rules_search(&set, &header), VNF_NO_MATCH);
		header.dst_port += i % 2 * 20;

		uint32_t rule = tuple_space_search(space, &header, &packet);

		ck_assert_uint_eq(rule, rules_search(&set, &header));
		missed += rule == VNF_NO_MATCH;
		stopped_early += packet.probes_needed < space->workload.tables;
	}
	ck_assert_uint_gt(missed, 0);
	ck_assert_uint_gt(stopped_early, 0);
	tuple_space_free(space);
}

/* Every lookup finds its entry through its first bucket. */
static void trace_one_hit(const void *context UNUSED, uint64_t index UNUSED, struct packet *packet)
{
	uint32_t line = FIRST_TABLE_LINE;

	packet->probes[0] = (struct probe){ line, { line + 1, line + 2 }, 1, 1, { line + 3 } };
	packet->probes_needed = 1;
}

static double cycles_of(const struct params *p, enum method method, enum level level,
			unsigned int cores)
{
	struct workload workload = { trace_one_hit, .tables = 1, .end_line = FIRST_TABLE_LINE + 4 };
	CLEANUP(simulation_free) struct simulation *simulation = simulation_new(p, &workload);

	simulation->forced = level;
	simulation->cores = cores;
	return simulation_run(simulation, method).cycles;
}

#define EXPECT_CYCLES(method, level, cycles) \
	ck_assert_double_eq_tol(cycles_of(&p, method, level, 1), cycles, 0.3)

START_TEST(each_method_takes_the_sum_of_its_steps)
{
	struct params p = round_params();
	/* Key, hash, bucket, compare, entry, compare. */
	double engine = 10 + 3 + 10 + 1 + 10 + 1;

	EXPECT_CYCLES(METHOD_SOFTWARE, LEVEL_ANY, 105 + 30);
	EXPECT_CYCLES(METHOD_SOFTWARE, LEVEL_LLC, 105 + 30 + 2 * 50);
	EXPECT_CYCLES(METHOD_SOFTWARE, LEVEL_DRAM, 105 + 30 + 2 * 200);
	EXPECT_CYCLES(METHOD_BLOCKING, LEVEL_LLC, 1 + 40 + engine);
	EXPECT_CYCLES(METHOD_BLOCKING, LEVEL_DRAM, 1 + 40 + engine + 2 * 90);
	/* Issue, dispatch, the lookups, the result's write, half a poll, and the snapshot. */
	EXPECT_CYCLES(METHOD_NONBLOCKING, LEVEL_LLC, (8 + 40 + 8 * engine + 10 + 27 + 2) / 8);
	EXPECT_CYCLES(METHOD_TCAM, LEVEL_DRAM, 1 + 40 + 4);
	EXPECT_CYCLES(METHOD_SRAM_TCAM, LEVEL_DRAM, 1 + 40 + 8);
	EXPECT_CYCLES(METHOD_BULK, LEVEL_ANY, p.bulk_instructions / 2);
	p.query_overlap = 8;
	EXPECT_CYCLES(METHOD_NONBLOCKING, LEVEL_LLC, (8 + 40 + engine + 7 + 10 + 27 + 2) / 8);
	/* With the stated saving, an engine computes for 51.9% of software's 105 cycles. */
	p.stated_saving = 1;
	EXPECT_CYCLES(METHOD_BLOCKING, LEVEL_LLC, 1 + 40 + 3 * 10 + 105 * 0.519);
	/* With one MSHR, a bulk lookup's three lines come one after another. */
	p.mshrs = 1;
	ck_assert_double_ge(cycles_of(&p, METHOD_BULK, LEVEL_DRAM, 1), 3 * 204);
	ck_assert_double_le(cycles_of(&p, METHOD_BULK, LEVEL_DRAM, 1),
			    3 * 204 + p.bulk_instructions / 2);
}

START_TEST(a_full_scoreboard_limits_the_cores_together)
{
	struct params p = round_params();

	ck_assert_double_eq_tol(cycles_of(&p, METHOD_BLOCKING, LEVEL_LLC, 16), 76.0 / 16, 0.1);
	p.scoreboard_queries = 2;
	ck_assert_double_eq_tol(cycles_of(&p, METHOD_BLOCKING, LEVEL_LLC, 16), 35.0 / 2, 0.5);
}

/* figure_cycles() skips the readings that it expects to change nothing. */
START_TEST(each_reading_equals_a_run_of_its_own)
{
	struct params p = round_params();
	struct tuple_space *space = tuple_space_random(1 + 2 * _i);
	struct simulation *simulation;

	p.llc_kib = 1024;
	p.measured_packets = 200;
	p.query_overlap = 3;
	simulation = simulation_new(&p, &space->workload);
	for (enum method method = METHOD_SOFTWARE; method <= METHOD_SRAM_TCAM; method++) {
		struct figure cycles = figure_cycles(simulation, method);

		for (int reading = 0; reading <= READINGS; reading++) {
			struct params own = reading_params(&p, reading);
			struct simulation *alone = simulation_new(&own, &space->workload);

			ck_assert_double_eq(cycles.under[reading],
					    simulation_run(alone, method).cycles);
			simulation_free(alone);
		}
	}
	simulation_free(simulation);
	tuple_space_free(space);
}

/* For t flows a bit, linear counting has a variance of m (e^t - t - 1) and half that over m as
 * bias. */
START_TEST(flow_register_errs_as_linear_counting_does)
{
	const double bits = 256, flows = bits * (1 + _i), t = flows / bits, windows = 2000;
	double sum = 0, squares = 0;

	for (uint32_t window = 0; window < windows; window++) {
		double error = flow_register_estimate(bits, flows, window) - flows;

		sum += error;
		squares += error * error;
	}
	ck_assert_double_eq_tol(sum / windows, (exp(t) - t - 1) / 2, 3);
	ck_assert_double_eq_tol(squares / windows / (bits * (exp(t) - t - 1)), 1, 0.15);
	ck_assert_double_eq(flow_register_estimate(32, 0, 0), 0);
	ck_assert_int_eq(lround(flow_register_estimate(32, 5000, 0)), 111);
}

START_TEST(single_hash_refuses_the_ninth_key_of_a_bucket)
{
	FLOW_TABLE *single = flow_table_new(LAYOUT_SINGLE_HASH, 4096, sizeof(uint32_t));
	FLOW_TABLE *cuckoo = flow_table_new(LAYOUT_RTE_HASH, 4096, sizeof(uint32_t));
	unsigned int held[4096 / 8] = { 0 };
	struct probe probe;
	uint32_t key;

	for (key = 0;; key++) {
		ck_assert_int_eq(reference_find(single->reference, &key, &probe), -ENOENT);
		ck_assert_uint_eq(probe.buckets_searched, 1);

		bool room = held[probe.buckets[0] - probe.metadata - 1]++ < 8;

		ck_assert_int_eq(reference_try_add(single->reference, &key), room);
		if (!room)
			break;
	}
	while (key--)
		ck_assert_int_eq(reference_find(single->reference, &key, &probe), key);
	ck_assert(flow_table_try_fill(cuckoo, 3900));
	ck_assert(!flow_table_try_fill(cuckoo, 4097));
}

START_TEST(derived_parameters_follow_unless_set)
{
	struct params given = params_defaults();
	struct error error;

	ck_assert_int_eq(params_set(&given, " LLC_cycles = 82 ", &error), 0);
	ck_assert_double_eq_tol(params_derive(&given).halo_llc_cycles, 20, 1e-9);
	ck_assert_int_eq(params_set(&given, "halo_llc_cycles=7.5", &error), 0);
	ck_assert_double_eq(params_derive(&given).halo_llc_cycles, 7.5);
	ck_assert_double_eq_tol(params_derive(&given).dispatch_cycles, 62, 1e-9);
}

Suite *test_suite(void)
{
	Suite *suite = suite_create("halo model");
	TCase *cases = tcase_create("model");

	tcase_add_test(cases, cache_is_lru_within_each_set);
	tcase_add_test(cases, calendar_serves_one_request_a_turn);
	tcase_add_loop_test(cases, small_tables_hold_any_flows, 0, 4);
	tcase_add_test(cases, reference_table_keeps_every_key_when_nearly_full);
	tcase_add_loop_test(cases, lookups_read_lines_of_their_own_table, LAYOUT_RTE_HASH,
			    LAYOUT_VNF_TABLE + 1);
	tcase_add_test(cases, tuple_search_equals_a_linear_search);
	tcase_add_test(cases, each_method_takes_the_sum_of_its_steps);
	tcase_add_test(cases, a_full_scoreboard_limits_the_cores_together);
	tcase_add_loop_test(cases, each_reading_equals_a_run_of_its_own, 0, 2);
	tcase_add_loop_test(cases, flow_register_errs_as_linear_counting_does, 0, 2);
	tcase_add_test(cases, single_hash_refuses_the_ninth_key_of_a_bucket);
	tcase_add_test(cases, derived_parameters_follow_unless_set);
	suite_add_tcase(suite, cases);
	return suite;
}

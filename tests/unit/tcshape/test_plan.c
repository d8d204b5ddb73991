// SPDX-License-Identifier: BSD-2-Clause
#include "check_main.h"

#include <arpa/inet.h>
#include <string.h>

#include "report/report.h"
#include "decide/limits.h"

static struct shape_key key_of(uint32_t number)
{
	return (struct shape_key){ SHAPE_KIND_BITS + 32,
				   SHAPE_IPV4,
				   { htonl(0x0a000000 + number) } };
}

/* Plans for the peers with numbers from `first` on, each with one address. */
static struct plan plan(const struct plan *present, uint32_t first, uint32_t count)
{
	static struct diagnostics diagnostics;
	struct peers peers = {
		.items = calloc(count, sizeof(struct peer)),
		.count = count,
		.selectors = calloc(count, sizeof(struct selector)),
		.selector_count = count,
	};
	CLEANUP(free) uint32_t *all = calloc(count, sizeof(*all));
	const struct assignment assignment = { .reason = BY_NAME,
					       .selectors = all,
					       .count = count };
	struct plan wanted;

	for (uint32_t i = 0; i < count; i++) {
		peers.items[i] = (struct peer){ .id.naming = SHAPE_NAMED_BY_NUMBER,
						.bps = { 8000, 8000 },
						.has_selector = true };
		snprintf(peers.items[i].id.text, SHAPE_NAME_SIZE, "%u", first + i);
		peers.selectors[i] = (struct selector){ .key = key_of(first + i), .peer = i };
		all[i] = i;
	}
	ck_assert_int_eq(plan_make(present, &assignment, &peers, &(struct config){ 0 }, &wanted,
				   &diagnostics),
			 0);
	peers_free(&peers);
	return wanted;
}

static bool each_has_a_class_of_its_own(const struct plan *plan, uint32_t first, uint32_t count)
{
	for (uint32_t number = first; number < first + count; number++) {
		struct shape_key key = key_of(number);
		uint32_t id = plan_find(plan, &key);

		if (id < SHAPE_CLASS_FIRST_PEER ||
		    strtoul(plan_class(plan, id)->id.text, NULL, 10) != number)
			return false;
	}
	return plan_peer_count(plan) == count;
}

START_TEST(a_peer_keeps_its_id_and_a_newcomer_takes_no_leavers)
{
	struct plan before = plan(&(struct plan){ 0 }, 10, 3);
	struct plan after = plan(&before, 9, 3);
	struct shape_key stays = key_of(11);
	struct shape_key comes = key_of(9);

	ck_assert(each_has_a_class_of_its_own(&after, 9, 3));
	ck_assert_uint_eq(plan_find(&after, &stays), plan_find(&before, &stays));
	ck_assert(!plan_class(&before, plan_find(&after, &comes))->used);
	plan_free(&before);
	plan_free(&after);
}
END_TEST

START_TEST(the_most_peers_can_nearly_all_be_replaced_at_once)
{
	struct plan before = plan(&(struct plan){ 0 }, 1, PEERS_MAX);
	struct plan after = plan(&before, PEERS_MAX - 9, PEERS_MAX);
	struct diff diff = diff_plans("eth0", &before, &after, NULL);

	ck_assert(each_has_a_class_of_its_own(&before, 1, PEERS_MAX));
	ck_assert(each_has_a_class_of_its_own(&after, PEERS_MAX - 9, PEERS_MAX));
	ck_assert_uint_eq(diff.added, PEERS_MAX - 10);
	ck_assert_uint_eq(diff.removed, PEERS_MAX - 10);
	ck_assert_uint_eq(diff.changed, 0);
	plan_free(&before);
	plan_free(&after);
}
END_TEST

static double rate_of(uint64_t cost)
{
	return 8e9 * (1 << SHAPE_COST_SHIFT) / (double)cost;
}

START_TEST(every_rate_has_a_cost_that_does_not_exceed_it)
{
	for (uint64_t bps = RATE_MIN_BPS; bps <= RATE_MAX_BPS; bps += bps / 7) {
		struct plan_class class = { .used = true, .terms.bps = { bps } };
		CLEANUP(free)
		struct shape_class *encoded =
			limits_encode(&(struct plan){ &class, .class_slots = 1 }, 1);
		double actual = rate_of(encoded->limit[SHAPE_INGRESS].cost);

		ck_assert(actual <= (double)bps && actual > 0.999 * (double)bps);
		ck_assert_uint_eq(encoded->limit[SHAPE_EGRESS].cost, 0);
	}
}
END_TEST

START_TEST(minimums_are_handed_up_and_cut_to_fit)
{
	struct plan_class classes[] = {
		[2] = { .terms = { .bps = { 6000000 } } },
		[3] = { .terms = { .parent = 2 } },
		[4] = { .terms = { .bps = { 9000000 }, .minimum_bps = { 2000000 }, .parent = 3 } },
		[5] = { .terms = { .bps = { 2000000 }, .minimum_bps = { 7000000 }, .parent = 3 } },
		[6] = { .terms = { .bps = { 9000000 }, .minimum_bps = { 8000000 }, .parent = 2 } },
	};
	const double expected[] = { [3] = 2e6, [4] = 1e6, [5] = 1e6, [6] = 4e6 };
	CLEANUP(free)
	struct shape_class *encoded = limits_encode(&(struct plan){ classes, .class_slots = 7 }, 7);

	for (int id = 3; id < 7; id++)
		ck_assert_double_eq_tol(rate_of(encoded[id].limit[0].minimum_cost), expected[id],
					10);
	ck_assert_uint_eq(encoded[3].limit[0].cost, encoded[2].limit[0].cost);
	ck_assert_uint_eq(encoded[4].limit[SHAPE_EGRESS].parent, 0);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("tcshape plan");
	TCase *cases = tcase_create("planning");

	tcase_add_test(cases, a_peer_keeps_its_id_and_a_newcomer_takes_no_leavers);
	tcase_add_test(cases, the_most_peers_can_nearly_all_be_replaced_at_once);
	tcase_add_test(cases, every_rate_has_a_cost_that_does_not_exceed_it);
	tcase_add_test(cases, minimums_are_handed_up_and_cut_to_fit);
	suite_add_tcase(suite, cases);
	return suite;
}

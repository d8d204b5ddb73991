// SPDX-License-Identifier: BSD-2-Clause
#include "check_main.h"

#include <arpa/inet.h>
#include <string.h>

#include "report/report.h"
#include "decide/htb_params.h"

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
		peers.items[i] =
			(struct peer){ .id.naming = SHAPE_NAMED_BY_NUMBER, .bps = { 8000, 8000 } };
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

		if (id < SHAPE_CLASS_FIRST_PEER || id >= SHAPE_CLASS_END || id == SHAPE_MAJOR ||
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

START_TEST(every_rate_has_sound_sizes)
{
	for (uint64_t bps = HTB_PARAMS_MIN_BPS; bps <= HTB_PARAMS_MAX_BPS; bps += bps / 7) {
		struct shape_limit gate = htb_params_policer(bps);
		double gate_bps = 8e9 * (1 << SHAPE_COST_SHIFT) / (double)gate.cost;

		ck_assert(gate_bps <= (double)bps && gate_bps > 0.999 * (double)bps);
		ck_assert_uint_le(gate.target_ns, gate.burst_ns);
		ck_assert_uint_lt(htb_params_bucket_ns(bps) / 64, UINT32_MAX);
		ck_assert_uint_ge(htb_params_queue_bytes(bps), 65536);
		if (bps >= 2000000)
			ck_assert_uint_le(gate.burst_ns - htb_params_bucket_ns(bps) +
						  1514 * 8000000000 / bps,
					  50000000);
	}
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("tcshape plan");
	TCase *cases = tcase_create("planning");

	tcase_add_test(cases, a_peer_keeps_its_id_and_a_newcomer_takes_no_leavers);
	tcase_add_test(cases, the_most_peers_can_nearly_all_be_replaced_at_once);
	tcase_add_test(cases, every_rate_has_sound_sizes);
	suite_add_tcase(suite, cases);
	return suite;
}

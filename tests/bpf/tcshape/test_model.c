// SPDX-License-Identifier: BSD-2-Clause
/*
 * tcshape's classifiers against model.h. Backlogs are hours long and set before each packet, so
 * that the time which the test takes makes no difference.
 */
#include <bpf/bpf.h>
#include <linux/if_ether.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <string.h>

#include "check_main.h"
#include "act/datapath.h"
#include "generate.h"
#include "model.h"
#include "run.h"
#include "common/config/units.h"
#include "trial.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define HOUR_NS (3600 * NS_PER_S)
/* At this cost a datagram takes over an hour, so that the limits of a backlog are hours apart. */
#define BACKLOG_COST (60 * NS_PER_MS << SHAPE_COST_SHIFT)
#define GATES (MODEL_CLASSES * SHAPE_DIRECTIONS)

static const struct model_match matches[] = {
	{ "10.0.0.2", 32, 2 },	 { "fd00::2", 128, 2 }, { "10.0.0.0", 23, 3 },
	{ "10.0.0.128", 25, 4 }, { "fd00::", 61, 4 },	{ "fd00::", 127, 5 },
	{ "a00:2::", 32, 6 }, /* the bytes of 10.0.0.2 */
	{ NULL, 0x100, 2 },	 { NULL, 0x200, 6 },	{ NULL, 0xff00, 7 },
};

static const char *const addresses[][8] = {
	{ "10.0.0.2", "10.0.0.2", "10.0.0.3", "10.0.0.127", "10.0.0.128", "10.0.1.255", "10.0.2.0",
	  "253.0.0.0" },
	{ "fd00::2", "fd00::2", "fd00::1", "fd00::3",
	  "fd00:0:0:7::", "fd00:0:0:8::", "a00:2::", "::ffff:10.0.0.2" },
};

static const uint64_t byte_ns[SHAPE_DIRECTIONS][MODEL_CLASSES] = {
	{ 0, 5, 1, 0, 8, 1, 3, 1 },
	{ 0, 0, 8, 7, 1, 0, 2, 0 },
};

static const uint64_t backlog_ns[] = {
	[MODEL_ESSENTIAL] = 2 * HOUR_NS,
	[MODEL_NOTHING] = 10 * HOUR_NS,
};

static struct datapath *datapath;
static struct model model;
static struct vnf_flow_key keys[8]; /* those that this round is about */

static struct match match_of(const struct model_match *given)
{
	struct match match = { match_of_mark(given->bits_or_mark), given->class_id, NULL };
	char text[64], zone[IF_NAMESIZE];
	struct error error;

	if (given->address) {
		snprintf(text, sizeof(text), "%s/%u", given->address, given->bits_or_mark);
		ck_assert_int_eq(match_parse(text, &match.key, zone, &error), 0);
	}
	return match;
}

static void load(void)
{
	struct plan_class classes[MODEL_CLASSES] = { 0 };
	struct match sorted[COUNT(matches)];
	struct plan plan = {
		classes, MODEL_CLASSES, sorted, COUNT(sorted), model.mark_mask, { 0 }
	};
	const struct link helpers[HELPER_COUNT] = {};
	struct error error;

	for (size_t i = 0; i < COUNT(matches); i++)
		sorted[i] = match_of(&matches[i]);
	plan_index(&plan);
	datapath =
		datapath_load(&(struct link){ .type = ARPHRD_ETHER }, helpers, &plan, NULL, &error);
	ck_assert_msg(datapath, "%s", error.text);
	ck_assert_int_eq(datapath_write(datapath, &plan, helpers), 0);
	for (uint32_t id = 0; id < MODEL_CLASSES; id++) {
		struct shape_class class = { 0 };

		for (int way = 0; way < SHAPE_DIRECTIONS; way++)
			class.limit[way] = (struct shape_limit){ .cost = byte_ns[way][id]
									 << SHAPE_COST_SHIFT };
		ck_assert_int_eq(bpf_map_update_elem(datapath->maps[MAP_CLASSES], &id, &class, 0),
				 0);
	}
}

static void begin_round(void)
{
	run_empty_map(datapath->programs[FILTER_INGRESS], "datagrams");
	model.datagram_count = 0;
	for (size_t i = 0; i < COUNT(keys); i++) {
		keys[i] = frame_key(ANY_IN(addresses[i % 2]), 4000, "::", 80, 0);
		frame_parse_address(ANY_IN(addresses[i % 2]), keys[i].dst);
		keys[i].ip_proto = ANY_OF(IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMPV6, IPPROTO_GRE);
	}
}

static void fill_gates(struct shape_gate gates[GATES])
{
	uint64_t now_ns = units_now_ns();
	uint32_t indexes[GATES], count = GATES;

	for (uint32_t i = 0; i < GATES; i++) {
		uint32_t id = i / SHAPE_DIRECTIONS, way = i % SHAPE_DIRECTIONS;
		enum model_room room = generate_one_in(2) ? MODEL_ANYTHING : generate_below(3);

		if (way == model.egress)
			model.room[id] = room;
		indexes[i] = i;
		gates[i] = (struct shape_gate){ .limit_cost = byte_ns[way][id] << SHAPE_COST_SHIFT,
						.cost = BACKLOG_COST };
		if (room != MODEL_ANYTHING)
			gates[i].clock_ns = gates[i].busy_ns = now_ns + backlog_ns[room];
	}
	trial_expect("writing the gates",
		     bpf_map_update_batch(datapath->maps[MAP_GATES], indexes, gates, &count, NULL),
		     0);
}

static void expect_gates(const struct model_outcome *expected, size_t bytes)
{
	uint32_t indexes[GATES], count = GATES, next;
	struct shape_gate gates[GATES];

	bpf_map_lookup_batch(datapath->maps[MAP_GATES], NULL, &next, indexes, gates, &count, NULL);
	trial_expect("the gates read", count, GATES);
	for (uint32_t i = 0; i < GATES; i++) {
		uint32_t id = i % SHAPE_DIRECTIONS == model.egress ? i / SHAPE_DIRECTIONS : 0;

		bool counted = expected->in_class[id];

		trial_expect("a charge", gates[i].bytes, counted && !expected->dropped ? bytes : 0);
		trial_expect("a count of drops", gates[i].drops, counted && expected->dropped);
	}
}

/* The model does not look inside these, as the programs do. test_gate.c tries that. */
static bool is_wrapped(const struct frame *frame)
{
	for (size_t at = 2UL * ETH_ALEN; at <= 2UL * ETH_ALEN + 8; at += 4) {
		int type = frame->data[at] << 8 | frame->data[at + 1];

		if (type == ETH_P_MPLS_UC || type == ETH_P_MPLS_MC || type == ETH_P_PPP_SES)
			return true;
	}
	return false;
}

static void try_packet(void)
{
	const struct vnf_flow_key *key = &ANY_IN(keys);
	struct frame sent = frame_build(key, generate_details(key));
	struct __sk_buff skb = { .mark = ANY_OF(0, 0, 0x1ff, 0x10200, 0xff00, generate_word()) };
	uint32_t foreign = ANY_OF(0, 6);
	struct shape_gate gates[GATES];

	generate_oddities(&sent);
	if (!run_tc_takes(&sent) || is_wrapped(&sent))
		return;
	trial_send(&sent);
	fill_gates(gates);
	skb.priority = foreign;

	struct model_outcome expected = model_run(&model, &sent, skb.mark);
	struct frame got = sent;
	int action = run_tc(datapath->programs[model.egress ? FILTER_EGRESS : FILTER_INGRESS], &got,
			    &skb);

	trial_expect("a drop", action == TC_ACT_SHOT, expected.dropped);
	/* The rest of a datagram may have to wait. */
	if (action != TC_ACT_REDIRECT || !expected.limited) {
		trial_expect("the action", action, expected.dropped ? TC_ACT_SHOT : TC_ACT_UNSPEC);
		trial_expect("the priority", skb.priority, foreign);
		trial_expect_frame(&got, &sent);
	}
	expect_gates(&expected, sent.bytes);
	trial_meet(expected.dropped ? "dropped" : expected.limited ? "let through" : "not limited");
}

START_TEST(the_classifier_does_as_the_model)
{
	static const char *const cases[] = { "dropped", "let through",	    "not limited",
					     "broken",	"further fragment", "neighbour discovery",
					     NULL };

	model = (struct model){ matches, COUNT(matches), 0xff00, _i, .byte_ns = byte_ns[_i] };
	load();
	trial_run(&(struct trial){ _i ? "tcshape at egress" : "tcshape at ingress", begin_round,
				   try_packet, NULL, cases });
	datapath_free(datapath);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("tcshape against its model");
	TCase *test = tcase_create("model");

	tcase_add_loop_test(test, the_classifier_does_as_the_model, 0, SHAPE_DIRECTIONS);
	suite_add_tcase(suite, test);
	return suite;
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * The real programs on a simulated clock, with senders that never slow down. A packet leaves when
 * the slot that it was sent to is due.
 */
#include "check_main.h"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <net/if_arp.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#include "act/datapath.h"
#include "bpf/tcshape/timing.h"
#include "tcshape.skel.h"

#define CLASSES 64
#define GROUPS 4
#define START_NS (1000 * NS_PER_S)
/* The first group stays to the end, and the others for the first half. */
#define HALF_S 8
/* The seconds of each half that are left to settle, which takes some packets of every flow. */
#define SETTLE_S 4

/* Peers with consecutive ids, all with the same flows. */
struct group {
	uint32_t first_id, peers, flows, bytes;
	uint32_t offered_kbit; /* by all of them together */
	uint32_t due_kbit;     /* 0 if it has too many flows to settle */
};

struct scenario {
	const char *name;
	struct {
		uint32_t kbit, parent, minimum_kbit;
	} classes[8]; /* by id; the last is repeated */
	struct group groups[GROUPS];
	uint32_t alone_kbit; /* what the first group is then due */
};

static const struct scenario scenarios[] = {
	{ "flows",
	  { [2] = { 4000, 0, 0 } },
	  { { 2, 1, 1, 1000, 8000, 100 }, { 2, 1, 39, 1000, 40000, 3900 } },
	  4000 },
	{ "sizes",
	  { [2] = { 2000, 0, 0 } },
	  { { 2, 1, 1, 1514, 4000, 850 }, { 2, 1, 1, 64, 3000, 850 }, { 2, 1, 1, 1142, 300, 300 } },
	  2000 },
	{ "a quiet flow among very many",
	  { [2] = { 1000, 0, 0 } },
	  { { 2, 1, 1, 64, 1, 1 }, { 2, 1, 500, 1514, 20000, 0 } },
	  1 },
	{ "fast",
	  { [2] = { 100000, 0, 0 } },
	  { { 2, 1, 1, 1514, 110000, 20000 }, { 2, 1, 4, 1514, 120000, 80000 } },
	  100000 },
	{ "minimum",
	  { [2] = { 1200, 0, 0 }, { 1000, 2, 800 }, { 4000, 2, 0 } },
	  { { 4, 1, 1, 1000, 5000, 400 }, { 3, 1, 1, 1000, 5000, 800 } },
	  1200 },
	{ "children faster than their parent",
	  { [2] = { 2000, 0, 0 }, { 100000, 2, 0 } },
	  { { 3, 1, 1, 1000, 5000, 1000 }, { 4, 1, 8, 1000, 20000, 1000 } },
	  2000 },
	{ "four levels",
	  { [2] = { 12000, 0, 0 },
	    { 20000, 2, 0 },
	    { 20000, 3, 0 },
	    { 10000, 2, 0 },
	    { 15000, 4, 0 } },
	  { { 6, 1, 1, 1514, 20000, 3900 },
	    { 7, 1, 12, 1514, 20000, 3900 },
	    { 5, 1, 3, 1514, 20000, 3900 },
	    { 8, 1, 1, 214, 300, 300 } },
	  12000 },
	{ "many peers",
	  { [2] = { 20000, 0, 0 }, { 10000, 2, 0 } },
	  { { 3, 1, 1, 1514, 12000, 400 }, { 4, 49, 2, 1514, 60000, 19600 } },
	  10000 },
	{ "unequal plans",
	  { [2] = { 11000, 0, 0 }, { 2000, 2, 0 }, { 20000, 2, 0 } },
	  { { 3, 1, 4, 1514, 5000, 1000 }, { 4, 1, 1, 1514, 25000, 10000 } },
	  2000 },
};

struct tally {
	uint64_t next_ns, sent;
	uint64_t bytes[2 * HALF_S + 4]; /* by the second in which they left */
	uint64_t hindered;		/* once settled */
};

static struct datapath *load(const struct scenario *scenario)
{
	struct plan_class classes[CLASSES] = {};
	struct match matches[CLASSES] = {};
	struct plan plan = { classes, CLASSES, matches, .match_count = 0 };
	const struct link helpers[HELPER_COUNT] = {};
	struct error error;

	for (uint32_t id = SHAPE_CLASS_FIRST_PEER, given = id; id < CLASSES; id++) {
		given = id < 8 && scenario->classes[id].kbit ? id : given;
		classes[id] = (struct plan_class){
			.used = true,
			.terms = { .bps = { scenario->classes[given].kbit * 1000ULL },
				   .minimum_bps = { scenario->classes[given].minimum_kbit *
						    1000ULL },
				   .parent = scenario->classes[given].parent },
		};
		matches[plan.match_count++] = (struct match){
			{ SHAPE_KIND_BITS + 32, SHAPE_IPV4, { htonl(id) } }, id, NULL
		};
	}

	struct datapath *datapath =
		datapath_load(&(struct link){ .type = ARPHRD_ETHER }, helpers, &plan, NULL, &error);

	ck_assert_msg(datapath, "%s", error.text);
	ck_assert_int_eq(datapath_write(datapath, &plan, helpers), 0);
	return datapath;
}

static uint64_t due_ns(uint32_t priority, uint64_t now_ns)
{
	uint32_t slot = (priority & 0xffff) - WHEEL_FIRST_SLOT;
	bool coarse = slot >= WHEEL_FINE_SLOTS;
	int shift = coarse ? WHEEL_COARSE_SHIFT : WHEEL_FINE_SHIFT;
	uint64_t ticks = coarse ? (slot - WHEEL_FINE_SLOTS - (now_ns >> shift)) % WHEEL_COARSE_SLOTS
				: (slot - (now_ns >> shift)) % WHEEL_FINE_SLOTS;

	return now_ns + (ticks << shift);
}

struct __attribute__((packed)) frame {
	struct ethhdr ethernet;
	struct iphdr ip;
	union {
		struct udphdr udp;
		struct tcphdr tcp;
	};
	char rest[1500];
};

static struct frame frame_from(uint32_t id)
{
	return (struct frame){
		.ethernet.h_proto = htons(ETH_P_IP),
		.ip = { .version = 4, .ihl = 5, .protocol = IPPROTO_UDP, .saddr = htonl(id) },
	};
}

static int run(const struct datapath *datapath, const struct frame *frame, uint32_t bytes,
	       struct __sk_buff *after)
{
	LIBBPF_OPTS(bpf_test_run_opts, test, .data_in = frame, .data_size_in = bytes,
		    .ctx_out = after, .ctx_size_out = sizeof(*after));

	if (bpf_prog_test_run_opts(datapath->programs[FILTER_INGRESS], &test))
		ck_abort_msg("cannot run the program");
	return (int)test.retval;
}

static void send_next(const struct datapath *datapath, const struct group *group, int number,
		      struct tally *tally)
{
	uint64_t now_ns = tally->next_ns, turn = tally->sent++;
	struct frame frame = frame_from(group->first_id + turn % group->peers);
	struct __sk_buff after = {};

	frame.udp.source = number;
	frame.udp.dest = turn / group->peers % group->flows;
	datapath->skeleton->bss->simulated_now_ns = START_NS + now_ns;

	int action = run(datapath, &frame, group->bytes, &after);

	tally->next_ns += group->bytes * 8 * NS_PER_MS / group->offered_kbit;
	tally->hindered += now_ns > 2 * NS_PER_S && action != TC_ACT_UNSPEC;
	if (action == TC_ACT_REDIRECT)
		now_ns = due_ns(after.priority, START_NS + now_ns) - START_NS;
	if (action != TC_ACT_SHOT)
		tally->bytes[now_ns / NS_PER_S] += group->bytes;
}

static void simulate(const struct scenario *scenario, struct tally tallies[GROUPS])
{
	CLEANUP(datapath_free) struct datapath *datapath = load(scenario);

	while (tallies[0].next_ns < 2 * HALF_S * NS_PER_S) {
		int next = 0;

		for (int i = 1; i < GROUPS && scenario->groups[i].peers; i++)
			if (tallies[i].next_ns < MIN(tallies[next].next_ns, HALF_S * NS_PER_S))
				next = i;
		send_next(datapath, &scenario->groups[next], next, &tallies[next]);
	}
}

/* Each second is within 10% and two packets, and their mean within 5% and one. */
static void expect_rate(const struct scenario *scenario, const struct tally *tally, int from_s,
			uint32_t kbit)
{
	double sum = 0;

	for (int second = from_s + SETTLE_S; second < from_s + HALF_S; second++) {
		double got = (double)tally->bytes[second] / 125;

		ck_assert_msg(got > 0.9 * kbit - 25 && got < 1.1 * kbit + 25,
			      "%s: %.0f kbit/s in second %d, not %u", scenario->name, got, second,
			      kbit);
		sum += got;
	}
	ck_assert_double_eq_tol(sum / (HALF_S - SETTLE_S), kbit, 0.05 * kbit + 12);
}

START_TEST(each_gets_its_share_and_what_others_leave)
{
	const struct scenario *scenario = &scenarios[_i];
	struct tally tallies[GROUPS] = {};

	simulate(scenario, tallies);
	for (int i = 0; i < GROUPS && scenario->groups[i].peers; i++) {
		const struct group *group = &scenario->groups[i];

		if (group->due_kbit)
			expect_rate(scenario, &tallies[i], 0, group->due_kbit);
		if (group->due_kbit == group->offered_kbit)
			ck_assert_msg(!tallies[i].hindered,
				      "%s: a quiet flow waited or lost a packet", scenario->name);
	}
	expect_rate(scenario, &tallies[0], HALF_S, scenario->alone_kbit);
}
END_TEST

/* Offered a little too much, a queue that cannot hold one would run dry after every drop. */
START_TEST(large_datagrams_fill_the_link_at_any_overload)
{
	const struct scenario scenario = { .classes = { [2] = { 500, 0, 0 } } };
	CLEANUP(datapath_free) struct datapath *datapath = load(&scenario);
	const uint64_t datagram_bytes = 7UL * 1514, seconds = 60;
	uint64_t gap_ns = datagram_bytes * 8 * NS_PER_MS / (510 + 40 * _i), admitted = 0;

	for (uint64_t n = 0; n * gap_ns < seconds * NS_PER_S; n++) {
		datapath->skeleton->bss->simulated_now_ns = START_NS + n * gap_ns;
		for (int part = 0; part < 7; part++) {
			struct frame frame = frame_from(2);

			frame.ip.id = n;
			frame.ip.frag_off = htons((part < 6 ? IP_MF : 0) | part * 185);
			admitted +=
				run(datapath, &frame, 1514, &(struct __sk_buff){}) != TC_ACT_SHOT;
		}
	}
	ck_assert_uint_eq(admitted % 7, 0);
	ck_assert_double_eq_tol((double)admitted * 1514 / 125 / seconds, 500, 5);
}
END_TEST

/* The sender keeps 100 ms in the queue, and sends new data or else the same again and again. */
START_TEST(a_lasting_queue_costs_tcp_new_data_but_no_retransmission)
{
	const struct scenario scenario = { .classes = { [2] = { 8000, 0, 0 } } };
	CLEANUP(datapath_free) struct datapath *datapath = load(&scenario);
	struct frame frame = frame_from(2);
	int drops = 0;

	frame.ip.protocol = IPPROTO_TCP;
	frame.ip.tot_len = htons(1000 - ETH_HLEN);
	frame.tcp.doff = 5;
	for (uint32_t n = 0; n < 1000; n++) {
		datapath->skeleton->bss->simulated_now_ns = START_NS + MAX(n, 100) * NS_PER_MS;
		frame.tcp.seq = htonl(_i ? n * 946 : 0);
		drops += run(datapath, &frame, 1000, &(struct __sk_buff){}) == TC_ACT_SHOT;
	}
	ck_assert(_i ? drops > 1 && drops < 30 : drops == 0);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("tcshape sharing");
	TCase *cases = tcase_create("sharing");

	tcase_add_loop_test(cases, each_gets_its_share_and_what_others_leave, 0,
			    sizeof(scenarios) / sizeof(*scenarios));
	tcase_add_loop_test(cases, large_datagrams_fill_the_link_at_any_overload, 0, 8);
	tcase_add_loop_test(cases, a_lasting_queue_costs_tcp_new_data_but_no_retransmission, 0, 2);
	suite_add_tcase(suite, cases);
	return suite;
}

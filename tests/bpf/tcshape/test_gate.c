// SPDX-License-Identifier: BSD-2-Clause
/*
 * The real programs on built packets. The limit is so low that hardly any backlog drains while a
 * test runs; tests set the backlog instead.
 */
#include "check_main.h"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <net/if_arp.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <string.h>

#include "act/datapath.h"
#include "bpf/suite.h"
#include "common/config/units.h"

#define CLASS SHAPE_CLASS_FIRST_PEER
#define GATE_INDEX (CLASS * SHAPE_DIRECTIONS + SHAPE_INGRESS)
#define BYTE_NS (64 * NS_PER_MS)
#define COST (BYTE_NS << SHAPE_COST_SHIFT)
#define OVERHEAD_BYTES 18
/* Minutes of queue, which only the rest of a datagram may join. */
#define FULL_BYTES 10000

enum outcome {
	DROPPED = TC_ACT_SHOT,
	HELD = TC_ACT_REDIRECT,
	PASSED = TC_ACT_UNSPEC,
};

struct frame {
	struct ethhdr ethernet;
	union {
		struct iphdr ip;
		struct {
			struct ip6_hdr ip6;
			struct ip6_frag fragment;
		};
		unsigned char bytes[1500];
	};
} __attribute__((packed));

static struct datapath *datapath;
static struct __sk_buff context, context_after;
static struct frame frame_after;
static size_t size_after;

static void set_up(void)
{
	struct plan_class classes[CLASS + 1] = { [CLASS] = { .used = true,
							     .terms.bps = { 8000, 8000 } } };
	struct match matches[2] = { { .class_id = CLASS }, { .class_id = CLASS } };
	const struct plan plan = { classes, CLASS + 1, matches, 2, 0, { 0 } };
	const struct shape_class slow = { .limit = { { COST, .overhead_bytes = OVERHEAD_BYTES } } };
	const struct link helpers[HELPER_COUNT] = {};
	char zone[IF_NAMESIZE];
	struct error error;

	match_parse("10.0.0.2", &matches[0].key, zone, &error);
	match_parse("fd00::/64", &matches[1].key, zone, &error);
	datapath =
		datapath_load(&(struct link){ .type = ARPHRD_ETHER }, helpers, &plan, NULL, &error);
	ck_assert_msg(datapath, "%s", error.text);
	ck_assert_int_eq(datapath_write(datapath, &plan, helpers), 0);
	ck_assert_int_eq(
		bpf_map_update_elem(datapath->maps[MAP_CLASSES], &(uint32_t){ CLASS }, &slow, 0),
		0);
	context = (struct __sk_buff){ 0 };
}

static void tear_down(void)
{
	datapath_free(datapath);
}

static struct shape_gate read_gate(void)
{
	struct shape_gate gate;

	ck_assert_int_eq(
		bpf_map_lookup_elem(datapath->maps[MAP_GATES], &(uint32_t){ GATE_INDEX }, &gate),
		0);
	return gate;
}

static void write_gate(struct shape_gate gate)
{
	ck_assert_int_eq(
		bpf_map_update_elem(datapath->maps[MAP_GATES], &(uint32_t){ GATE_INDEX }, &gate, 0),
		0);
}

/* Of the class, and of every flow that has not been seen. Returns when it ends. */
static uint64_t set_backlog(uint64_t bytes)
{
	struct shape_gate gate = { .cost = COST, .limit_cost = COST, .drops = read_gate().drops };

	gate.clock_ns = bytes ? units_now_ns() + bytes * BYTE_NS : 0;
	write_gate(gate);
	return gate.clock_ns;
}

static enum outcome run_program(enum filter filter, const struct frame *frame, size_t size)
{
	LIBBPF_OPTS(bpf_test_run_opts, test, .data_in = frame, .data_size_in = size,
		    .data_out = &frame_after, .data_size_out = sizeof(frame_after),
		    .ctx_in = &context, .ctx_size_in = sizeof(context), .ctx_out = &context_after,
		    .ctx_size_out = sizeof(context_after));

	ck_assert_int_eq(bpf_prog_test_run_opts(datapath->programs[filter], &test), 0);
	size_after = test.data_size_out;
	return (int)test.retval;
}

static enum outcome run(const struct frame *frame, size_t size)
{
	return run_program(FILTER_INGRESS, frame, size);
}

/* Gives what the last program made of the packet to the next. */
static enum outcome pass_on(enum filter filter)
{
	struct frame frame = frame_after;

	memcpy(context.cb, context_after.cb, sizeof(context.cb));
	context.priority = context_after.priority;
	return run_program(filter, &frame, size_after);
}

static struct frame ipv4(const char *source)
{
	return (struct frame){
		.ethernet.h_proto = htons(ETH_P_IP),
		.ip = { .version = 4,
			.ihl = 5,
			.protocol = IPPROTO_UDP,
			.saddr = inet_addr(source) },
	};
}

static struct frame ipv6(uint8_t next)
{
	struct frame frame = {
		.ethernet.h_proto = htons(ETH_P_IPV6),
		.ip6.ip6_src.s6_addr = { 0xfd, [15] = 2 },
	};

	frame.ip6.ip6_vfc = 0x60;
	frame.ip6.ip6_nxt = next;
	return frame;
}

static enum outcome whole(size_t size)
{
	struct frame frame = ipv4("10.0.0.2");

	return run(&frame, size);
}

/* The fragment of this number, in IPv4 or in IPv6. */
static enum outcome fragment(bool in_ipv6, uint16_t id, uint16_t number)
{
	struct frame frame = in_ipv6 ? ipv6(IPPROTO_FRAGMENT) : ipv4("10.0.0.2");

	if (in_ipv6) {
		frame.fragment = (struct ip6_frag){ IPPROTO_UDP, 0, htons(number * 1448 | 1), id };
	} else {
		frame.ip.id = id;
		frame.ip.frag_off = htons(IP_MF | number * 185);
	}
	return run(&frame, sizeof(frame));
}

START_TEST(fragments_follow_the_first_that_is_seen)
{
	ck_assert_int_eq(fragment(_i, 1, 3), PASSED);
	set_backlog(FULL_BYTES);
	ck_assert_int_eq(fragment(_i, 2, 2), DROPPED);
	ck_assert_int_eq(fragment(_i, 1, 0), HELD);
	ck_assert_int_eq(fragment(_i, 1, 1), HELD);
	set_backlog(0);
	ck_assert_int_eq(fragment(_i, 2, 0), DROPPED);
	ck_assert_int_eq(fragment(_i, 2, 1), DROPPED);
	ck_assert_uint_eq(read_gate().drops, 3);
}
END_TEST

START_TEST(an_id_that_comes_again_is_judged_again)
{
	ck_assert_int_eq(fragment(_i, 1, 0), PASSED);
	set_backlog(FULL_BYTES);
	ck_assert_int_eq(fragment(_i, 1, 0), DROPPED);
	set_backlog(0);
	ck_assert_int_eq(fragment(_i, 1, 0), PASSED);
}
END_TEST

START_TEST(a_datagram_cannot_go_on_for_ever)
{
	int passed = 0;

	while (passed < 1000 && fragment(_i, 1, 1) != DROPPED)
		passed++;
	ck_assert_int_ge(passed, 65535 / 1448 + 1);
	ck_assert_int_le(passed, 50);
}
END_TEST

START_TEST(neighbour_discovery_skips_the_queue_but_not_the_limit)
{
	struct frame frame = ipv6(IPPROTO_ICMPV6);
	int passed = 0;

	frame.bytes[sizeof(frame.ip6)] = 135;
	set_backlog(65536);
	ck_assert_int_eq(run(&frame, 1000), DROPPED);
	frame.ip6.ip6_hlim = 255;
	while (passed < 1000 && run(&frame, 1000) == PASSED)
		passed++;
	ck_assert(passed > 0 && passed < 1000);
}
END_TEST

START_TEST(other_traffic_passes)
{
	struct frame stranger = ipv4("10.0.0.3");
	struct frame arp = { .ethernet.h_proto = htons(ETH_P_ARP) };

	set_backlog(FULL_BYTES);
	ck_assert_int_eq(run(&stranger, 1000), PASSED);
	ck_assert_int_eq(run(&arp, 60), PASSED);
}
END_TEST

START_TEST(a_broken_transport_header_escapes_nothing)
{
	struct frame frame = ipv4("10.0.0.2");

	frame.ip.protocol = IPPROTO_TCP;
	set_backlog(FULL_BYTES);
	ck_assert_int_eq(run(&frame, 1000), DROPPED);
	ck_assert_int_eq(run(&frame, 40), DROPPED);
}
END_TEST

static const struct {
	uint16_t type;
	const char *header;
	size_t size;
	enum outcome outcome;
} wrappings[] = {
	{ ETH_P_PPP_SES, "\x11\0\0\1\3\xea\0\x21", 8, DROPPED },
	{ ETH_P_PPP_SES, "\x11\0\0\1\3\xea\x21", 7, DROPPED },
	{ ETH_P_PPP_SES, "\x11\0\0\1\3\xea\xc0\x21", 8, PASSED }, /* link control */
	{ ETH_P_8021Q, "\0\7\x88\x64\x11\0\0\1\3\xea\0\x21", 12, DROPPED },
	{ ETH_P_MPLS_UC, "\0\6\x41\x40", 4, DROPPED },
	{ ETH_P_MPLS_UC, "\0\6\x40\x40\0\7\x40\x40\0\5\x41\x40", 12, DROPPED },
};

START_TEST(a_peer_is_found_inside_pppoe_and_mpls)
{
	for (int six = 0; six < 2; six++) {
		struct frame inner = six ? ipv6(IPPROTO_UDP) : ipv4("10.0.0.2");
		struct frame frame = { .ethernet.h_proto = htons(wrappings[_i].type) };
		size_t size = wrappings[_i].size;

		memcpy(frame.bytes, wrappings[_i].header, size);
		memcpy(frame.bytes + size, inner.bytes, 100);
		if (six && frame.bytes[size - 1] == 0x21)
			frame.bytes[size - 1] = 0x57;
		set_backlog(FULL_BYTES);
		ck_assert_int_eq(run(&frame, 1000), wrappings[_i].outcome);
	}
}
END_TEST

/* Gives the class a backlog that a new flow does not have. */
static uint64_t set_backlog_of_others(void)
{
	struct shape_gate gate = { .cost = COST, .limit_cost = COST };

	gate.clock_ns = gate.busy_ns = units_now_ns() + FULL_BYTES * BYTE_NS;
	write_gate(gate);
	return gate.clock_ns;
}

START_TEST(a_quiet_flow_passes_a_full_class_and_is_charged_with_the_overhead)
{
	uint64_t before_ns = set_backlog_of_others();

	ck_assert_int_eq(whole(1400), PASSED);
	ck_assert_uint_eq(read_gate().clock_ns - before_ns, (1400 + OVERHEAD_BYTES) * BYTE_NS);
	ck_assert_uint_eq(read_gate().bytes, 1400);
	ck_assert_int_eq(whole(1400), DROPPED);
}
END_TEST

START_TEST(a_gso_packet_is_split_or_else_charged_with_every_segments_headers)
{
	uint64_t before_ns = set_backlog_of_others();

	context.gso_size = 100;
	context.gso_segs = _i ? 10 : 0;
	ck_assert_int_eq(whole(42 + 1000), HELD);
	ck_assert_uint_eq(read_gate().clock_ns, before_ns);
	ck_assert_int_eq(pass_on(FILTER_INGRESS), PASSED);
	ck_assert_uint_eq(read_gate().clock_ns - before_ns, (1420 + 10 * OVERHEAD_BYTES) * BYTE_NS);
}
END_TEST

START_TEST(a_packet_of_any_length_comes_back_as_it_was_and_is_charged_once)
{
	for (size_t size = 64; size <= 800; size++) {
		struct frame frame = ipv4("10.0.0.2");

		memset(frame.bytes + 20, (int)size, size);
		frame.ip.frag_off = htons(IP_MF);
		frame.ip.id = frame.ip.daddr = size;
		context = (struct __sk_buff){ .priority = 5 };
		set_backlog(0);
		ck_assert_int_eq(run(&frame, 64), PASSED);
		frame.ip.frag_off = htons(IP_MF | 1);
		/* The rest of a datagram waits however long the queue is. */
		ck_assert_int_eq(run(&frame, size), HELD);
		ck_assert(suite_is_detoured(&context_after));
		ck_assert_int_eq(pass_on(FILTER_RETURN), HELD);
		ck_assert_int_eq(pass_on(FILTER_INGRESS), PASSED);
		ck_assert_uint_eq(size_after, size);
		ck_assert_mem_eq(&frame_after, &frame, size);
		ck_assert_uint_eq(context_after.priority, 5);
		ck_assert(!suite_is_detoured(&context_after));
		ck_assert_uint_eq(read_gate().bytes, 64 + size);
	}
}
END_TEST

START_TEST(a_new_rate_forgives_the_backlog_of_the_old)
{
	set_backlog(100 * FULL_BYTES);

	struct shape_gate gate = read_gate();

	gate.limit_cost *= 100;
	write_gate(gate);
	ck_assert_int_eq(whole(1000), PASSED);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("tcshape gate");
	TCase *cases = tcase_create("gate");

	tcase_add_checked_fixture(cases, set_up, tear_down);
	tcase_add_loop_test(cases, fragments_follow_the_first_that_is_seen, 0, 2);
	tcase_add_loop_test(cases, an_id_that_comes_again_is_judged_again, 0, 2);
	tcase_add_loop_test(cases, a_datagram_cannot_go_on_for_ever, 0, 2);
	tcase_add_test(cases, neighbour_discovery_skips_the_queue_but_not_the_limit);
	tcase_add_test(cases, other_traffic_passes);
	tcase_add_test(cases, a_broken_transport_header_escapes_nothing);
	tcase_add_loop_test(cases, a_peer_is_found_inside_pppoe_and_mpls, 0,
			    sizeof(wrappings) / sizeof(*wrappings));
	tcase_add_test(cases, a_quiet_flow_passes_a_full_class_and_is_charged_with_the_overhead);
	tcase_add_loop_test(
		cases, a_gso_packet_is_split_or_else_charged_with_every_segments_headers, 0, 2);
	tcase_add_test(cases, a_packet_of_any_length_comes_back_as_it_was_and_is_charged_once);
	tcase_add_test(cases, a_new_rate_forgives_the_backlog_of_the_old);
	suite_add_tcase(suite, cases);
	return suite;
}

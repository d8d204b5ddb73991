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
#include "common/config/units.h"

#define CLASS SHAPE_CLASS_FIRST_PEER
#define TAG (SHAPE_MAJOR << 16 | CLASS)
#define GATE_INDEX (CLASS * SHAPE_DIRECTIONS + SHAPE_INGRESS)
#define BYTE_NS (64 * NS_PER_MS)
#define COST (BYTE_NS << SHAPE_COST_SHIFT)
#define TARGET_BYTES 2000
#define BURST_BYTES 5000

enum outcome {
	DROPPED,
	TAGGED,
	UNTAGGED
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
static struct __sk_buff context;

static void set_up(void)
{
	struct plan_class classes[CLASS + 1] = { [CLASS] = { .used = true,
							     .bps = { 8000, 8000 } } };
	struct match matches[2] = { { .class_id = CLASS }, { .class_id = CLASS } };
	const struct plan plan = { classes, CLASS + 1, matches, 2, 0, { 0 } };
	const struct shape_class slow = { .limit = { { COST, TARGET_BYTES * BYTE_NS,
						       BURST_BYTES * BYTE_NS } } };
	char zone[IF_NAMESIZE];
	struct error error;

	match_parse("10.0.0.2", &matches[0].key, zone, &error);
	match_parse("fd00::/64", &matches[1].key, zone, &error);
	datapath = datapath_load(&(struct link){ .type = ARPHRD_ETHER }, &plan, &error);
	ck_assert_msg(datapath, "%s", error.text);
	ck_assert_int_eq(datapath_write(datapath, &plan, 1), 0);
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

/* As after long overload. */
static void set_backlog(uint64_t bytes)
{
	uint64_t drained_ns = units_now_ns() + bytes * BYTE_NS;

	write_gate((struct shape_gate){
		.cost = COST, .drained_ns = drained_ns, .last_ns = drained_ns });
}

static enum outcome run(const struct frame *frame, size_t size)
{
	struct __sk_buff after = { 0 };
	LIBBPF_OPTS(bpf_test_run_opts, test, .data_in = frame, .data_size_in = size,
		    .ctx_in = &context, .ctx_size_in = sizeof(context), .ctx_out = &after,
		    .ctx_size_out = sizeof(after));

	ck_assert_int_eq(bpf_prog_test_run_opts(datapath->programs[FILTER_INGRESS], &test), 0);
	if (test.retval == TC_ACT_SHOT)
		return DROPPED;
	ck_assert_int_eq((int)test.retval, TC_ACT_UNSPEC);
	ck_assert(after.priority == TAG || after.priority == 0);
	return after.priority ? TAGGED : UNTAGGED;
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
	ck_assert_int_eq(fragment(_i, 1, 3), TAGGED);
	set_backlog(2 * BURST_BYTES);
	ck_assert_int_eq(fragment(_i, 2, 2), DROPPED);
	ck_assert_int_eq(fragment(_i, 1, 0), TAGGED);
	ck_assert_int_eq(fragment(_i, 1, 1), TAGGED);
	set_backlog(0);
	ck_assert_int_eq(fragment(_i, 2, 0), DROPPED);
	ck_assert_int_eq(fragment(_i, 2, 1), DROPPED);
	ck_assert_uint_eq(read_gate().drops, 2);
}
END_TEST

START_TEST(an_id_that_comes_again_is_judged_again)
{
	ck_assert_int_eq(fragment(_i, 1, 0), TAGGED);
	set_backlog(2 * BURST_BYTES);
	ck_assert_int_eq(fragment(_i, 1, 0), DROPPED);
	set_backlog(0);
	ck_assert_int_eq(fragment(_i, 1, 0), TAGGED);
}
END_TEST

START_TEST(a_datagram_cannot_go_on_for_ever)
{
	int passed = 0;

	while (passed < 1000 && fragment(_i, 1, 1) == TAGGED)
		passed++;
	ck_assert_int_ge(passed, 65535 / 1448 + 1);
	ck_assert_int_le(passed, 50);
}
END_TEST

START_TEST(small_packets_get_further_than_large)
{
	set_backlog(TARGET_BYTES + 1000);
	ck_assert_int_eq(whole(1000), DROPPED);
	ck_assert_int_eq(whole(100), TAGGED);
	set_backlog(BURST_BYTES + 1000);
	ck_assert_int_eq(whole(100), DROPPED);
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
	while (passed < 1000 && run(&frame, 1000) == UNTAGGED)
		passed++;
	ck_assert(passed > 0 && passed < 1000);
}
END_TEST

START_TEST(other_traffic_passes_and_loses_a_stale_tag)
{
	struct frame stranger = ipv4("10.0.0.3");
	struct frame arp = { .ethernet.h_proto = htons(ETH_P_ARP) };

	set_backlog(2 * BURST_BYTES);
	context.priority = TAG;
	ck_assert_int_eq(run(&stranger, 1000), UNTAGGED);
	ck_assert_int_eq(run(&arp, 60), UNTAGGED);
}
END_TEST

START_TEST(a_broken_transport_header_escapes_nothing)
{
	struct frame frame = ipv4("10.0.0.2");

	frame.ip.protocol = IPPROTO_TCP;
	ck_assert_int_eq(run(&frame, 1000), TAGGED);
	ck_assert_int_eq(run(&frame, 40), TAGGED);
}
END_TEST

START_TEST(a_gso_packet_is_charged_with_every_segments_headers)
{
	set_backlog(1000);

	uint64_t before_ns = read_gate().drained_ns;

	context.gso_size = 100;
	context.gso_segs = _i ? 10 : 0;
	ck_assert_int_eq(whole(42 + 1000), TAGGED);
	ck_assert_uint_eq(read_gate().drained_ns - before_ns, 1420 * BYTE_NS / 256 * 257);
}
END_TEST

START_TEST(a_new_rate_forgives_the_backlog_of_the_old)
{
	set_backlog(100 * BURST_BYTES);

	struct shape_gate gate = read_gate();

	gate.cost *= 100;
	write_gate(gate);
	ck_assert_int_eq(whole(1000), TAGGED);
	ck_assert_int_eq(whole(100), TAGGED);
}
END_TEST

START_TEST(a_gap_in_overload_slows_the_gate_and_any_other_does_not)
{
	/* A drop just now, however late this test is run; or none. */
	write_gate((struct shape_gate){ .cost = COST,
					.dropped_ns = _i ? units_now_ns() + 600 * NS_PER_S : 0 });
	ck_assert_int_eq(whole(1000), TAGGED);
	ck_assert_int_eq(read_gate().catch_up_ns > read_gate().empty_ns, _i);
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
	tcase_add_test(cases, small_packets_get_further_than_large);
	tcase_add_test(cases, neighbour_discovery_skips_the_queue_but_not_the_limit);
	tcase_add_test(cases, other_traffic_passes_and_loses_a_stale_tag);
	tcase_add_test(cases, a_broken_transport_header_escapes_nothing);
	tcase_add_loop_test(cases, a_gso_packet_is_charged_with_every_segments_headers, 0, 2);
	tcase_add_test(cases, a_new_rate_forgives_the_backlog_of_the_old);
	tcase_add_loop_test(cases, a_gap_in_overload_slows_the_gate_and_any_other_does_not, 0, 2);
	suite_add_tcase(suite, cases);
	return suite;
}

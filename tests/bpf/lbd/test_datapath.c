// SPDX-License-Identifier: BSD-2-Clause
#include "check_main.h"
#include "rig.h"

#include "pipeline/attach.h"

#include <linux/pkt_cls.h>

#define SERVICES(name, vip, near, far)                                                          \
	"[service web" name "]\nlisten = " vip ":80\nbackend = " near ":8080\n"                 \
	"[service dns" name "]\nlisten = " vip ":80\nprotocol = udp\nbackend = " near ":8080\n" \
	"[service none" name "]\nlisten = " vip ":81\nprotocol = udp\nbackend = " near          \
	" weight=0\n"                                                                           \
	"[service far" name "]\nlisten = " vip                                                  \
	":82\nforward = dsr\nscheduler = maglev\nbackend = " far "\n"

static const char config_text[] = SERVICES("4", "10.9.9.9", "10.2.0.11", "10.3.0.1")
	SERVICES("6", "[fd00:9::9]", "[fd00:2::11]", "[fd00:3::1]");

static const struct version {
	const char *client, *service, *backend, *empty, *direct;
	size_t header_bytes;
} versions[] = {
	{ "10.1.0.2:4000", "10.9.9.9:80", "10.2.0.11:8080", "10.9.9.9:81", "10.9.9.9:82", 20 },
	{ "[fd00:1::2]:4000", "[fd00:9::9]:80", "[fd00:2::11]:8080", "[fd00:9::9]:81",
	  "[fd00:9::9]:82", 40 },
};

static struct rig rig;

static void start(void)
{
	rig_start(&rig, config_text);
	/* Only an interface with an XDP program has the receive queue that a test run asks for. */
	ck_assert_int_eq(attach_xdp_ensure(rig.front, rig.datapath->xdp_fd), 1);
}

static void stop(void)
{
	rig_stop(&rig);
}

/* XDP leaves to tc the packet that keeps a neighbour fresh. */
static void forward(struct frame *frame, bool xdp)
{
	int action = xdp ? rig_xdp(&rig, frame) : XDP_PASS;

	if (action == XDP_PASS)
		ck_assert_int_eq(rig_tc(&rig, frame), TC_ACT_REDIRECT);
	else
		ck_assert(action == XDP_REDIRECT || action == XDP_TX);
}

/* Sends from the client or from the backend, and checks every byte of what comes out. */
static void pass(const struct version *v, bool reply, struct frame_spec spec, bool xdp)
{
	spec.from = reply ? v->backend : v->client;
	spec.to = reply ? v->client : v->service;

	struct frame frame = frame_build(&spec);

	spec.from = reply ? v->service : v->client;
	spec.to = reply ? v->client : v->backend;
	spec.hops++;

	struct frame expected = frame_build(&spec);

	forward(&frame, xdp);
	ck_assert(frame_same_packet(&frame, &expected));
}

static enum lb_flow_state tcp(const struct version *v, bool reply, uint8_t flags, uint32_t seq,
			      uint32_t ack)
{
	pass(v, reply, (struct frame_spec){ .flags = flags, .seq = seq, .ack = ack }, false);
	return lb_word_state(*rig_flow(&rig, v->client, v->service, IPPROTO_TCP));
}

static void shake_hands(const struct version *v)
{
	ck_assert_int_eq(tcp(v, false, PACKET_SYN, 100, 0), LB_FLOW_OPENING);
	ck_assert_int_eq(tcp(v, true, PACKET_SYN | PACKET_ACK, 900, 101), LB_FLOW_ANSWERED);
	ck_assert_int_eq(tcp(v, false, PACKET_ACK, 101, 901), LB_FLOW_ESTABLISHED);
}

static uint64_t scheduled(void)
{
	return tables_stats(&rig.datapath->tables, 0).flows;
}

START_TEST(random_packets_come_out_as_if_built_anew)
{
	const struct version *v = &versions[_i % 2];
	unsigned short seed[3] = { _i };
	uint8_t payload[1400];

	shake_hands(v);
	pass(v, false, (struct frame_spec){ .udp = true }, false);
	for (int round = 0; round < 2000; round++) {
		struct frame_spec spec = { .udp = nrand48(seed) & 1,
					   .flags = PACKET_ACK,
					   .seq = nrand48(seed),
					   .hops = nrand48(seed) % 63,
					   .payload = payload,
					   .payload_bytes = nrand48(seed) % sizeof(payload) };

		for (size_t i = 0; i < spec.payload_bytes; i++)
			payload[i] = nrand48(seed);
		pass(v, round & 1, spec, _i / 2);
	}
	ck_assert_uint_eq(scheduled(), 2);
}
END_TEST

START_TEST(udp_checksums_of_zero)
{
	const struct version *v = &versions[_i % 2];
	uint8_t payload[2] = {};
	struct frame_spec spec = { v->client, v->backend, true, .payload = payload,
				   .payload_bytes = 2 };
	struct frame outgoing = frame_build(&spec);

	pass(v, false, spec, false);
	/* With its own checksum as the payload, the outgoing datagram sums to zero. */
	memcpy(payload, outgoing.bytes + outgoing.size - 4, sizeof(payload));
	outgoing = frame_build(&spec);
	ck_assert_mem_eq(outgoing.bytes + outgoing.size - 4, "\xff\xff", 2);
	pass(v, false, spec, _i / 2);
	spec.no_checksum = true;
	pass(v, false, spec, _i / 2);
}
END_TEST

START_TEST(a_flow_lives_through_a_half_close)
{
	const struct version *v = &versions[_i];

	shake_hands(v);
	ck_assert_int_eq(tcp(v, false, PACKET_FIN | PACKET_ACK, 101, 901), LB_FLOW_CLIENT_CLOSED);
	ck_assert_uint_gt(lb_word_deadline(*rig_flow(&rig, v->client, v->service, IPPROTO_TCP)),
			  lb_now_exact() + LB_SECONDS(7200));
	ck_assert_int_eq(tcp(v, true, PACKET_ACK, 901, 102), LB_FLOW_CLIENT_CLOSED);
	ck_assert_int_eq(rig.datapath->tables.state->established, 1);
	ck_assert_int_eq(tcp(v, true, PACKET_FIN | PACKET_ACK, 901, 102), LB_FLOW_CLOSED);
	ck_assert_int_eq(tcp(v, false, PACKET_ACK, 102, 902), LB_FLOW_CLOSED);
	ck_assert_int_eq(rig.datapath->tables.state->established, 0);
	ck_assert_int_eq(tcp(v, false, PACKET_SYN, 5000, 0), LB_FLOW_OPENING);
	ck_assert_uint_eq(scheduled(), 2);
}
END_TEST

START_TEST(blind_packets_neither_open_nor_close_a_flow)
{
	const struct version *v = &versions[_i];
	const uint32_t guess = 1U << 30;

	tcp(v, false, PACKET_SYN, 100, 0);
	ck_assert_int_eq(tcp(v, false, PACKET_ACK, 101, 0), LB_FLOW_OPENING);
	tcp(v, true, PACKET_SYN | PACKET_ACK, 900, 101);
	ck_assert_int_eq(tcp(v, false, PACKET_ACK, 101, guess), LB_FLOW_ANSWERED);
	ck_assert_int_eq(tcp(v, false, PACKET_SYN, 100, 0), LB_FLOW_ANSWERED);
	ck_assert_int_eq(tcp(v, false, PACKET_ACK, 101, 901), LB_FLOW_ESTABLISHED);
	ck_assert_int_eq(tcp(v, false, PACKET_RST, guess, 0), LB_FLOW_ESTABLISHED);
	ck_assert_int_eq(tcp(v, false, PACKET_FIN | PACKET_ACK, guess, 901), LB_FLOW_ESTABLISHED);
	ck_assert_int_eq(tcp(v, false, PACKET_SYN, guess, 0), LB_FLOW_ESTABLISHED);
	ck_assert_int_eq(tcp(v, false, PACKET_RST, 1 << 20, 0), LB_FLOW_ESTABLISHED);
	rig.datapath->tables.backends[1 + 4 * _i].state = LB_BACKEND_SHUT;
	ck_assert_int_eq(tcp(v, false, PACKET_SYN, 100, 0), LB_FLOW_ESTABLISHED);
	ck_assert_uint_eq(scheduled(), 1);
	ck_assert_int_eq(tcp(v, false, PACKET_RST, 101, 0), LB_FLOW_CLOSED);
}
END_TEST

START_TEST(an_expired_flow_is_reset_with_no_daemon)
{
	const struct version *v = &versions[_i];
	struct frame frame = frame_build(
		&(struct frame_spec){ v->client, v->service, .flags = PACKET_ACK, .seq = 101,
				      .ack = 901, .payload = "data", .payload_bytes = 4 });
	struct frame reset = frame_build(
		&(struct frame_spec){ v->service, v->client, .flags = PACKET_RST, .seq = 901 });

	shake_hands(v);

	__u64 *word = rig_flow(&rig, v->client, v->service, IPPROTO_TCP);

	*word = lb_word(lb_word_tag(*word), LB_FLOW_ESTABLISHED, 1);
	ck_assert_int_eq(rig_tc(&rig, &frame), TC_ACT_REDIRECT);
	ck_assert_uint_eq(frame.size, reset.size);
	ck_assert_mem_eq(frame.bytes + frame.size - 28, reset.bytes + reset.size - 28, 28);

	/* A reset is not answered, and a new flow takes the place of the old. */
	frame = frame_build(&(struct frame_spec){ v->client, v->service, .flags = PACKET_RST });
	ck_assert_int_eq(rig_tc(&rig, &frame), TC_ACT_SHOT);
	shake_hands(v);
	ck_assert_int_eq(rig.datapath->tables.state->established, 1);
}
END_TEST

START_TEST(icmp_refusals_have_right_checksums)
{
	const struct version *v = &versions[_i];
	char payload[400];

	memset(payload, 'x', sizeof(payload));
	for (size_t size = 0; size < sizeof(payload); size++) {
		struct frame sent = frame_build(&(struct frame_spec){
			v->client, v->empty, true, .payload = payload, .payload_bytes = size });
		struct frame frame = sent;
		const uint8_t *ip = frame.bytes + FRAME_ETHERNET_BYTES,
			      *icmp = ip + v->header_bytes;

		ck_assert_int_eq(rig_tc(&rig, &frame), TC_ACT_REDIRECT);
		ck_assert_mem_eq(icmp, _i ? "\1\4" : "\3\3", 2);
		ck_assert_uint_eq(
			frame_residue(icmp, frame.bytes + frame.size - icmp, _i ? ip : NULL), 0);
		ck_assert(_i || frame_residue(ip, v->header_bytes, NULL) == 0);
		ck_assert_mem_eq(icmp + 8, sent.bytes + FRAME_ETHERNET_BYTES, v->header_bytes + 6);
	}
}
END_TEST

START_TEST(dsr_with_maglev_tunnels_a_packet_of_no_known_flow)
{
	const struct version *v = &versions[_i % 2];
	struct frame_spec spec = { v->client, v->direct, .flags = PACKET_ACK, .payload = "odd",
				   .payload_bytes = 3 };

	for (int round = 0; round < 3; round++) {
		struct frame frame = frame_build(&spec);
		const uint8_t *outer = frame.bytes + FRAME_ETHERNET_BYTES;

		spec.hops++;

		struct frame inner = frame_build(&spec);

		forward(&frame, _i / 2);
		ck_assert_uint_eq(frame.size, inner.size + v->header_bytes);
		ck_assert_mem_eq(outer + v->header_bytes, inner.bytes + FRAME_ETHERNET_BYTES,
				 inner.size - FRAME_ETHERNET_BYTES);
		ck_assert_uint_eq(outer[_i % 2 ? 6 : 9], _i % 2 ? IPPROTO_IPV6 : IPPROTO_IPIP);
		ck_assert(_i % 2 || frame_residue(outer, v->header_bytes, NULL) == 0);
	}
	ck_assert_int_eq(lb_word_state(*rig_flow(&rig, v->client, v->direct, IPPROTO_TCP)),
			 LB_FLOW_ANSWERED);
}
END_TEST

static void assert_untouched(struct frame frame)
{
	struct frame before = frame;

	ck_assert_int_eq(rig_xdp(&rig, &frame), XDP_PASS);
	ck_assert_int_eq(rig_tc(&rig, &frame), TC_ACT_UNSPEC);
	ck_assert_uint_eq(frame.size, before.size);
	ck_assert_mem_eq(frame.bytes, before.bytes, frame.size);
}

START_TEST(foreign_and_truncated_packets_pass_untouched)
{
	const struct version *v = &versions[_i];
	struct frame syn =
		frame_build(&(struct frame_spec){ v->client, v->service, .flags = PACKET_SYN });

	assert_untouched(
		frame_build(&(struct frame_spec){ v->client, v->backend, .flags = PACKET_SYN }));
	assert_untouched(
		frame_build(&(struct frame_spec){ v->backend, v->client, .flags = PACKET_ACK }));
	assert_untouched(
		frame_build(&(struct frame_spec){ v->client, v->empty, .flags = PACKET_SYN }));
	assert_untouched(frame_build(&(struct frame_spec){ v->client, v->direct, .udp = true }));
	/* The kernel runs no test on less than an IP header. */
	while (--syn.size >= FRAME_ETHERNET_BYTES + v->header_bytes)
		assert_untouched(syn);
	ck_assert_uint_eq(scheduled(), 0);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("lbd's datapath");
	TCase *test = tcase_create("frames");

	/* Each runs for IPv4 and IPv6; those that run four times, then at XDP too. */
	tcase_add_checked_fixture(test, start, stop);
	tcase_add_loop_test(test, random_packets_come_out_as_if_built_anew, 0, 4);
	tcase_add_loop_test(test, udp_checksums_of_zero, 0, 4);
	tcase_add_loop_test(test, a_flow_lives_through_a_half_close, 0, 2);
	tcase_add_loop_test(test, blind_packets_neither_open_nor_close_a_flow, 0, 2);
	tcase_add_loop_test(test, an_expired_flow_is_reset_with_no_daemon, 0, 2);
	tcase_add_loop_test(test, icmp_refusals_have_right_checksums, 0, 2);
	tcase_add_loop_test(test, dsr_with_maglev_tunnels_a_packet_of_no_known_flow, 0, 4);
	tcase_add_loop_test(test, foreign_and_truncated_packets_pass_untouched, 0, 2);
	suite_add_tcase(suite, test);
	return suite;
}

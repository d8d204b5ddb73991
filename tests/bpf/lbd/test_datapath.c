// SPDX-License-Identifier: BSD-2-Clause
#include "check_main.h"
#include "dissect.h"
#include "rig.h"

#include "lb.skel.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#define SERVICES(name, vip, backend)                                               \
	"[service web" name "]\nlisten = " vip ":80\nbackend = " backend ":8080\n" \
	"[service dns" name "]\nlisten = " vip ":80\nprotocol = udp\nbackend = " backend ":8080\n"

static const char config_text[] =
	SERVICES("4", "10.9.9.9", "10.2.0.11") SERVICES("6", "[fd00:9::9]", "[fd00:2::11]");

static const struct version {
	const char *client, *service, *backend;
} versions[] = {
	{ "10.1.0.2", "10.9.9.9", "10.2.0.11" },
	{ "fd00:1::2", "fd00:9::9", "fd00:2::11" },
};

static struct rig rig;

static void start(void)
{
	rig_start(&rig, config_text);
}

static bool realtime;

/* Takes the place of the C library's. */
int uname(struct utsname *system)
{
	int result = syscall(SYS_uname, system);

	if (realtime)
		snprintf(system->version, sizeof(system->version), "#1 SMP PREEMPT_RT");
	return result;
}

static void start_realtime(void)
{
	realtime = true;
	start();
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

/* From the client: to the service, or as translated for the backend. */
static struct vnf_flow_key key_of(const struct version *v, uint8_t protocol, bool translated)
{
	return frame_key(v->client, 4000, translated ? v->backend : v->service,
			 translated ? 8080 : 80, protocol);
}

static struct frame build(const struct version *v, uint8_t protocol, bool translated, bool reply,
			  struct frame_details details)
{
	struct vnf_flow_key key = key_of(v, protocol, translated);

	if (reply)
		key = frame_reverse(&key);
	return frame_build(&key, details);
}

/* Sends from the client or from the backend, and checks every byte of what comes out. */
static void pass(const struct version *v, uint8_t protocol, bool reply,
		 struct frame_details details, bool xdp)
{
	struct frame frame = build(v, protocol, reply, reply, details);

	details.hops++;

	struct frame expected = build(v, protocol, !reply, reply, details);

	forward(&frame, xdp);
	ck_assert_uint_eq(frame.bytes, expected.bytes);
	ck_assert_mem_eq(frame.data + FRAME_ETHERNET_BYTES, expected.data + FRAME_ETHERNET_BYTES,
			 frame.bytes - FRAME_ETHERNET_BYTES);
}

static __u64 *tcp_word(const struct version *v)
{
	struct vnf_flow_key key = key_of(v, IPPROTO_TCP, false);

	return rig_flow(&rig, &key).word;
}

static enum lb_flow_state tcp(const struct version *v, bool reply, uint8_t flags, uint32_t seq,
			      uint32_t ack)
{
	pass(v, IPPROTO_TCP, reply,
	     (struct frame_details){ .tcp_flags = flags, .seq = seq, .ack = ack }, false);
	return lb_word_state(*tcp_word(v));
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

START_TEST(udp_checksums_of_zero)
{
	const struct version *v = &versions[_i % 2];
	uint8_t payload[2] = {};
	struct frame_details details = { .payload = payload, .payload_bytes = 2 };
	struct frame outgoing = build(v, IPPROTO_UDP, true, false, details);

	pass(v, IPPROTO_UDP, false, details, false);
	/* With its own checksum as the payload, the outgoing datagram sums to zero. */
	memcpy(payload, outgoing.data + outgoing.bytes - 4, sizeof(payload));
	outgoing = build(v, IPPROTO_UDP, true, false, details);
	ck_assert_mem_eq(outgoing.data + outgoing.bytes - 4, "\xff\xff", 2);
	pass(v, IPPROTO_UDP, false, details, _i / 2);
	details.no_checksum = true;
	pass(v, IPPROTO_UDP, false, details, _i / 2);
}
END_TEST

START_TEST(a_flow_lives_through_a_half_close)
{
	const struct version *v = &versions[_i];

	shake_hands(v);
	ck_assert_int_eq(tcp(v, false, PACKET_FIN | PACKET_ACK, 101, 901), LB_FLOW_CLIENT_CLOSED);
	ck_assert_uint_gt(lb_word_deadline(*tcp_word(v)), lb_now_exact() + LB_SECONDS(7200));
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
	rig.datapath->tables.backends[1 + 2 * _i].state = LB_BACKEND_SHUT;
	ck_assert_int_eq(tcp(v, false, PACKET_SYN, 100, 0), LB_FLOW_ESTABLISHED);
	ck_assert_uint_eq(scheduled(), 1);
	ck_assert_int_eq(tcp(v, false, PACKET_RST, 101, 0), LB_FLOW_CLOSED);
}
END_TEST

START_TEST(an_expired_flow_is_reset_with_no_daemon)
{
	const struct version *v = &versions[_i];
	struct frame_details data = { .tcp_flags = TH_ACK, .ack = 901, .payload_bytes = 4 };
	struct frame_details rst = { .tcp_flags = TH_RST, .seq = 901 };
	struct frame frame = build(v, IPPROTO_TCP, false, false, data);
	struct frame reset = build(v, IPPROTO_TCP, false, true, rst);

	shake_hands(v);

	__u64 *word = tcp_word(v);

	*word = lb_word(lb_word_tag(*word), LB_FLOW_ESTABLISHED, 1);
	ck_assert_int_eq(rig_tc(&rig, &frame), TC_ACT_REDIRECT);
	ck_assert_uint_eq(frame.bytes, reset.bytes);
	ck_assert_mem_eq(frame.data + frame.bytes - 28, reset.data + reset.bytes - 28, 28);

	/* A reset is not answered, and a new flow takes the place of the old. */
	frame = build(v, IPPROTO_TCP, false, false, rst);
	ck_assert_int_eq(rig_tc(&rig, &frame), TC_ACT_SHOT);
	shake_hands(v);
	ck_assert_int_eq(rig.datapath->tables.state->established, 1);
}
END_TEST

START_TEST(a_trailer_after_an_icmp_error_is_no_part_of_its_quote)
{
	const struct version *v = &versions[_i];
	struct frame reply = build(v, IPPROTO_TCP, false, true, (struct frame_details){ 0 });
	struct vnf_flow_key key = key_of(v, _i ? IPPROTO_ICMPV6 : IPPROTO_ICMP, false);
	struct frame_details error = { .icmp_type = 3,
				       .payload = reply.data + FRAME_ETHERNET_BYTES,
				       .payload_bytes = (_i ? 40 : 20) + 8 };
	struct frame frame = frame_build(&key, error);
	struct view view;

	shake_hands(v);
	frame_insert(&frame, frame.bytes, 16);
	forward(&frame, false);
	ck_assert_int_eq(dissect_frame(&frame, &view), READ_WELL);
	ck_assert(dissect_is_sound(&frame, &view));
}
END_TEST

/* The backend's TIME_WAIT ends at 0x7000000: bind.h and segment.h say what follows. */
START_TEST(numbers_are_shifted_past_a_time_wait)
{
	const struct version *v = &versions[_i];
	struct frame_details old = { .tcp_flags = TH_ACK, .ack = 0x7000000 };
	struct frame frame = build(v, IPPROTO_TCP, true, true, old);
	struct view view;

	tcp(v, false, PACKET_SYN, 100, 0);
	forward(&frame, true);
	ck_assert(dissect_frame(&frame, &view) == READ_WELL && dissect_is_sound(&frame, &view));
	ck_assert_uint_eq(view.tcp_flags, TH_SYN);
	ck_assert_uint_eq(view.key.dst_port, 8080);
	ck_assert_uint_lt(view.seq - old.ack - 1, 1 << 18);

	uint32_t shift = view.seq - 100;

	for (int xdp = 0; xdp < 2; xdp++) {
		frame = build(v, IPPROTO_TCP, true, true,
			      (struct frame_details){ .tcp_flags = TH_SYN | TH_ACK,
						      .seq = 900,
						      .ack = 101 + shift });
		forward(&frame, xdp);
		ck_assert(dissect_frame(&frame, &view) == READ_WELL &&
			  dissect_is_sound(&frame, &view));
		ck_assert_uint_eq(view.ack, 101);
	}

	/* An error that quotes a request, in whole or only as far as it must. */
	for (int whole = 0; whole < 2; whole++) {
		struct frame_details data = { .tcp_flags = TH_ACK, .seq = 101 + shift };
		struct frame request = build(v, IPPROTO_TCP, true, false, data);
		struct vnf_flow_key key =
			frame_key(v->backend, 0, v->client, 0, _i ? IPPROTO_ICMPV6 : IPPROTO_ICMP);
		struct frame_details error = { .icmp_type = _i ? 2 : 3,
					       .icmp_code = _i ? 0 : 4,
					       .payload = request.data + FRAME_ETHERNET_BYTES,
					       .payload_bytes = (_i ? 40 : 20) + (whole ? 20 : 8) };

		frame = frame_build(&key, error);
		data.seq = 101;

		struct frame original = build(v, IPPROTO_TCP, false, false, data);

		forward(&frame, false);
		ck_assert(dissect_frame(&frame, &view) == READ_WELL &&
			  dissect_is_sound(&frame, &view));
		ck_assert_mem_eq(frame.data + view.l4 + 8, original.data + FRAME_ETHERNET_BYTES,
				 error.payload_bytes);
	}
}
END_TEST

#define RACED_FLOWS 500
#define RACE_SPINS 100000

static uint32_t arrivals;

/* Sends the first datagram of each flow, at the same moment as the other thread if that runs. */
static void *send_first_datagrams(UNUSED void *context)
{
	for (uint32_t flow = 0; flow < RACED_FLOWS; flow++) {
		struct vnf_flow_key key =
			frame_key(versions->client, 1 + flow, versions->service, 80, IPPROTO_UDP);
		struct frame frame = frame_build(&key, (struct frame_details){});

		__atomic_add_fetch(&arrivals, 1, __ATOMIC_SEQ_CST);
		for (int spins = 0; __atomic_load_n(&arrivals, __ATOMIC_SEQ_CST) < 2 * (flow + 1);
		     spins++) {
			if (spins > RACE_SPINS)
				sched_yield();
		}
		rig_tc(&rig, &frame);
	}
	return NULL;
}

START_TEST(two_cpus_open_one_flow)
{
	pthread_t other;

	ck_assert_int_eq(pthread_create(&other, NULL, send_first_datagrams, NULL), 0);
	send_first_datagrams(NULL);
	pthread_join(other, NULL);
	ck_assert_uint_eq(scheduled(), RACED_FLOWS);
	ck_assert_uint_eq(tables_stats(&rig.datapath->tables, 2).packets[0], 2 * RACED_FLOWS);
}
END_TEST

/* Too long for a page: a test run at XDP gives it several buffers, and 6.1 refuses one at tc. */
#define JUMBO 4000

static const struct driver_case {
	uint8_t front, back; /* VNF_XDP_* */
	uint16_t payload_bytes;
	int action;
} driver_cases[] = {
	{ VNF_XDP_REDIRECT, VNF_XDP_XMIT, 100, XDP_REDIRECT },
	{ VNF_XDP_TX, VNF_XDP_XMIT, 100, XDP_PASS },
	{ VNF_XDP_REDIRECT, VNF_XDP_TX | VNF_XDP_REDIRECT, 100, XDP_PASS },
	{ VNF_XDP_REDIRECT, VNF_XDP_XMIT | VNF_XDP_XMIT_SG, JUMBO, XDP_REDIRECT },
	{ VNF_XDP_REDIRECT | VNF_XDP_XMIT_SG, VNF_XDP_XMIT, JUMBO, XDP_PASS },
};

START_TEST(xdp_leaves_to_tc_what_a_driver_cannot_send)
{
	const struct driver_case *c = &driver_cases[_i];
	const struct tables *tables = &rig.datapath->tables;
	struct frame_details details = { .payload_bytes = c->payload_bytes };
	struct frame sent = build(versions, IPPROTO_UDP, false, false, details), frame = sent;

	ck_assert_int_eq(system("ip link set back mtu 9000"), 0);
	tables->links[rig.front].xdp = c->front;
	tables->links[if_nametoindex("back")].xdp = c->back;
	/* XDP passes the packet that is due for a neighbour, so it gets a few tries. */
	for (int action = XDP_PASS, tries = 0; action == XDP_PASS && tries < 5; tries++) {
		pass(versions, IPPROTO_UDP, false, (struct frame_details){ 0 }, false);

		uint64_t before = tables_stats(tables, 2).packets[0];

		action = rig_xdp(&rig, &frame);
		ck_assert_uint_eq(tables_stats(tables, 2).packets[0] - before, action != XDP_PASS);
		ck_assert(action == XDP_PASS || action == c->action);
	}
	details.hops++;
	if (c->action != XDP_PASS)
		sent = build(versions, IPPROTO_UDP, true, false, details);
	ck_assert_uint_eq(frame.bytes, sent.bytes);
	ck_assert(!memcmp(frame.data + FRAME_ETHERNET_BYTES, sent.data + FRAME_ETHERNET_BYTES,
			  sent.bytes - FRAME_ETHERNET_BYTES));
}
END_TEST

/* Whether an entry of a per-CPU map holds only this word, on every CPU. May fill it first. */
static bool entry_is_all(const struct bpf_map *map, uint32_t key, uint32_t word, bool fill)
{
	size_t bytes = (size_t)bpf_map__value_size(map) * libbpf_num_possible_cpus();
	CLEANUP(free) uint32_t *words = malloc(bytes);

	for (size_t i = 0; i < bytes / sizeof(word); i++)
		words[i] = word;
	if (fill)
		ck_assert_int_eq(bpf_map__update_elem(map, &key, sizeof(key), words, bytes, 0), 0);
	ck_assert_int_eq(bpf_map__lookup_elem(map, &key, sizeof(key), words, bytes, 0), 0);
	return words[0] == word && !memcmp(words, words + 1, bytes - sizeof(word));
}

/* A job full of ones is taken, as by a program that was preempted. */
START_TEST(a_program_leaves_alone_what_a_preempted_one_has)
{
	const struct lb_bpf *skeleton = rig.datapath->skeleton;
	const struct bpf_map *jobs = skeleton->maps.lb_jobs, *hops = skeleton->maps.lb_hops;
	struct frame frame = build(versions, IPPROTO_UDP, false, false, (struct frame_details){});

	ck_assert(skeleton->rodata->stats_shared);
	entry_is_all(jobs, 0, 1, true);
	for (uint32_t i = 0; i < 4 * bpf_map__max_entries(jobs); i++)
		pass(versions, IPPROTO_UDP, i & 1, (struct frame_details){}, i & 2);
	ck_assert(entry_is_all(jobs, 0, 1, false));
	for (uint32_t key = 0; key < bpf_map__max_entries(hops); key++)
		ck_assert(entry_is_all(hops, key, 0, false));

	for (uint32_t key = 0; key < bpf_map__max_entries(jobs); key++)
		entry_is_all(jobs, key, 1, true);
	ck_assert_int_eq(rig_xdp(&rig, &frame), XDP_PASS);
	ck_assert_int_eq(rig_tc(&rig, &frame), TC_ACT_SHOT);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("lbd's datapath");
	TCase *test = tcase_create("frames");

	/* Each runs for IPv4 and IPv6; those that run four times, then at XDP too. */
	tcase_add_checked_fixture(test, start, stop);
	tcase_add_loop_test(test, udp_checksums_of_zero, 0, 4);
	tcase_add_loop_test(test, a_flow_lives_through_a_half_close, 0, 2);
	tcase_add_loop_test(test, blind_packets_neither_open_nor_close_a_flow, 0, 2);
	tcase_add_loop_test(test, an_expired_flow_is_reset_with_no_daemon, 0, 2);
	tcase_add_loop_test(test, a_trailer_after_an_icmp_error_is_no_part_of_its_quote, 0, 2);
	tcase_add_loop_test(test, numbers_are_shifted_past_a_time_wait, 0, 2);
	tcase_add_test(test, two_cpus_open_one_flow);
	tcase_add_loop_test(test, xdp_leaves_to_tc_what_a_driver_cannot_send, 0,
			    ARRAY_SIZE(driver_cases));
	suite_add_tcase(suite, test);

	test = tcase_create("PREEMPT_RT");
	tcase_add_checked_fixture(test, start_realtime, stop);
	tcase_add_test(test, a_program_leaves_alone_what_a_preempted_one_has);
	suite_add_tcase(suite, test);
	return suite;
}

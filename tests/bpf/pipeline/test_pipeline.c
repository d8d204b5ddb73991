// SPDX-License-Identifier: BSD-2-Clause
/* The real programs on built packets, driven through <vnf/pipeline.h>. */
#include <errno.h>
#include <fcntl.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <bpf/bpf.h>
#include <vnf/bpf/upcall_record.h>
#include <vnf/kernel.h>

#include "check_main.h"
#include "pipeline/internal.h"
#include "run.h"

#define LOOPBACK 1 /* where a test run's packet comes from */
#define ELSEWHERE 9999
#define PLAIN ((struct frame_details){ .tcp_flags = TH_ACK, .payload_bytes = 11 })
#define SET(key, ...)                   \
	vnf_pipeline_set(pipeline, key, \
			 &(struct vnf_action){ .size = sizeof(struct vnf_action), __VA_ARGS__ })
#define START(...)                                                                          \
	ck_assert_int_eq(                                                                   \
		vnf_pipeline_new(                                                           \
			&(struct vnf_pipeline_options){                                     \
				.size = sizeof(struct vnf_pipeline_options), __VA_ARGS__ }, \
			&pipeline),                                                         \
		0)

static struct vnf_pipeline *pipeline;
static struct vnf_flow_key web;
static struct __sk_buff skb; /* goes in with each run, and comes out changed */

static struct {
	size_t count;
	struct vnf_event last;
	struct vnf_flow ended;
	struct frame frame;
	uint16_t ethertype;
} seen;

static void set_up(void)
{
	web = frame_key("10.0.0.9", 40000, "10.0.0.2", 80, IPPROTO_TCP);
}

static void tear_down(void)
{
	vnf_pipeline_free(pipeline);
}

static int run(struct frame *frame, bool xdp)
{
	return xdp ? run_xdp(pipeline->xdp_fd, frame, 0)
		   : run_tc(pipeline->ethernet.ingress, frame, &skb);
}

static int send_packet(const struct vnf_flow_key *key, uint8_t tcp_flags)
{
	struct frame frame = frame_build(key, (struct frame_details){ .tcp_flags = tcp_flags });

	return run(&frame, false);
}

static void remember(void *context, const struct vnf_event *event)
{
	(void)context;
	seen.count++;
	seen.last = *event;
	if (event->flow)
		seen.ended = *event->flow;
	if (event->packet) {
		memcpy(seen.frame.data, event->packet->data, event->packet->bytes);
		seen.frame.bytes = event->packet->bytes;
		seen.ethertype = event->packet->ethertype;
	}
}

static size_t drain(void)
{
	return vnf_pipeline_dispatch(pipeline, 0, SIZE_MAX, remember, NULL);
}

static struct vnf_flow flow_of(const struct vnf_flow_key *key)
{
	struct vnf_flow flow = { .size = sizeof(flow) };

	ck_assert_int_eq(vnf_pipeline_get(pipeline, key, &flow), 0);
	return flow;
}

static struct vnf_pipeline_stats stats(void)
{
	struct vnf_pipeline_stats now = { .size = sizeof(now) };

	ck_assert_int_eq(vnf_pipeline_get_stats(pipeline, &now), 0);
	return now;
}

START_TEST(a_miss_passes_and_a_hit_counts_both_ways)
{
	struct vnf_flow_key reply = frame_reverse(&web);
	struct vnf_flow flow;

	START(.miss = VNF_MISS_PASS);
	ck_assert_int_eq(send_packet(&web, TH_SYN), TC_ACT_UNSPEC);
	ck_assert_int_eq(SET(&web), 0);
	ck_assert_int_eq(send_packet(&web, TH_ACK), TC_ACT_UNSPEC);
	ck_assert_int_eq(SET(&reply, .flags = VNF_ACTION_DROP), 0);
	ck_assert_int_eq(send_packet(&web, TH_ACK), TC_ACT_SHOT);
	ck_assert_int_eq(send_packet(&reply, TH_ACK), TC_ACT_SHOT);

	flow = flow_of(&reply);
	ck_assert_mem_eq(&flow.key, &web, sizeof(web));
	ck_assert_uint_eq(flow.packets[0], 2);
	ck_assert_uint_eq(flow.bytes[1], 54);
	ck_assert_uint_eq(stats().dropped, 2);
	ck_assert_uint_eq(drain(), 0);
	ck_assert_int_eq(vnf_pipeline_remove(pipeline, &web, NULL), 0);
	ck_assert_int_eq(send_packet(&web, TH_ACK), TC_ACT_UNSPEC);
}
END_TEST

START_TEST(a_clone_is_whole_at_every_size)
{
	START(.miss = VNF_MISS_CLONE);
	for (uint16_t bytes = 0; bytes < 1900; bytes++) {
		bool xdp = bytes % 3 == 0;
		struct frame frame =
			frame_build(&web, (struct frame_details){ .payload_bytes = bytes });

		ck_assert_int_eq(run(&frame, xdp), xdp ? XDP_PASS : TC_ACT_UNSPEC);
		ck_assert_uint_eq(drain(), 1);
		ck_assert_uint_eq(seen.frame.bytes, frame.bytes);
		ck_assert_mem_eq(seen.frame.data, frame.data, frame.bytes);
		ck_assert_mem_eq(&seen.last.key, &web, sizeof(web));
		ck_assert_uint_eq(seen.ethertype, ETH_P_IP);
	}
}
END_TEST

START_TEST(a_full_ring_stalls_nothing_and_counts_each_loss)
{
	START(.miss = VNF_MISS_CLONE, .ring_bytes = 65536);
	for (int i = 0; i < 1000; i++)
		ck_assert_int_eq(send_packet(&web, TH_ACK), TC_ACT_UNSPEC);
	ck_assert_uint_gt(stats().lost, 0);
	ck_assert_uint_eq(drain() + stats().lost, 1000);
}
END_TEST

START_TEST(tracking_stops_copies_at_the_limit_or_at_the_rule)
{
	struct vnf_flow_key other = frame_key("fd00::1", 5, "fd00::2", 6, IPPROTO_UDP);

	START(.miss = VNF_MISS_CLONE, .flags = VNF_PIPELINE_TRACK, .tcp_copies = 5, .max_flows = 2);
	for (int i = 0; i < 9; i++)
		send_packet(&web, TH_ACK);
	ck_assert_uint_eq(drain(), 5);
	ck_assert_uint_eq(flow_of(&web).packets[0], 9);

	send_packet(&other, 0);
	ck_assert_uint_eq(drain(), 1);
	ck_assert_int_eq(SET(&other, .flow_id = seen.last.flow_id + 1), -ENOENT);
	ck_assert_int_eq(SET(&other, .flow_id = seen.last.flow_id), 0);
	send_packet(&other, 0);
	ck_assert_uint_eq(drain(), 0);

	other.src_port++;
	ck_assert_int_eq(send_packet(&other, 0), TC_ACT_UNSPEC);
	ck_assert_uint_eq(stats().overflow, 1);
	ck_assert_int_eq(SET(&other), -ENOSPC);
}
END_TEST

START_TEST(a_syn_ends_a_closed_flow_and_its_rule)
{
	START(.miss = VNF_MISS_CLONE, .flags = VNF_PIPELINE_TRACK);
	send_packet(&web, TH_SYN);
	send_packet(&web, TH_SYN);
	SET(&web, .flags = VNF_ACTION_DROP);
	send_packet(&web, TH_RST);
	ck_assert_uint_eq(flow_of(&web).flags, VNF_FLOW_CLOSED);
	ck_assert_int_eq(send_packet(&web, TH_SYN), TC_ACT_UNSPEC);
	drain();
	ck_assert_uint_eq(seen.ended.packets[0], 3);
	ck_assert_uint_eq(flow_of(&web).packets[0], 1);
	ck_assert_uint_ne(flow_of(&web).id, seen.ended.id);
}
END_TEST

START_TEST(a_new_connection_reopens_the_way_back)
{
	START();
	SET(&web, .flags = VNF_ACTION_REWRITE, .rewrite = web);
	send_packet(&web, TH_RST);
	ck_assert_uint_eq(flow_of(&web).flags, VNF_FLOW_CLOSED);
	send_packet(&web, TH_SYN | TH_ACK);
	ck_assert_uint_eq(flow_of(&web).flags, 0);
}
END_TEST

static void ignore(void *context, const struct vnf_event *event)
{
	(void)context;
	(void)event;
}

START_TEST(a_fragment_with_no_room_to_wait_goes_on)
{
	static uint8_t filler[4 << 20];
	struct frame frame = frame_build(&web, PLAIN);

	ck_assert_int_eq(unshare(CLONE_NEWNET), 0);
	START(.miss = VNF_MISS_LISTEN);

	struct pollfd tap = { socket(AF_PACKET, SOCK_RAW, htons(ETH_P_ALL)), POLLIN, 0 };

	frame.data[ETH_HLEN + 7] = 1; /* the fragment's offset */
	skb = (struct __sk_buff){ .cb = { UPCALL_MAGIC, LOOPBACK, if_nametoindex("vnf0"),
					  PIPELINE_WAITED } };
	ck_assert_int_eq(run(&frame, false), TC_ACT_REDIRECT);
	vnf_listener_defer(pipeline->listeners[0],
			   &(struct vnf_packet){ .data = filler,
						 .bytes = sizeof(filler),
						 .cookie = filler,
						 .cookie_bytes = sizeof(struct pipeline_note) });
	for (int i = 0; i < 1000 && !tap.revents; i++) {
		vnf_pipeline_dispatch(pipeline, 0, SIZE_MAX, ignore, NULL);
		poll(&tap, 1, 10);
	}
	ck_assert_int_eq(recv(tap.fd, filler, sizeof(filler), MSG_DONTWAIT), frame.bytes);
}
END_TEST

START_TEST(small_packets_wait_in_bounded_numbers)
{
	const struct vnf_packet packet = { .data = (const uint8_t *)"x", .bytes = 1, .cookie = "" };

	START();
	for (int i = 0; i < 512; i++)
		ck_assert_int_eq(vnf_listener_defer(pipeline->listeners[0], &packet), 0);
	ck_assert_int_eq(vnf_listener_defer(pipeline->listeners[0], &packet), -ENOBUFS);
}
END_TEST

static void count_flow(void *count, const struct vnf_flow *flow)
{
	*(uint64_t *)count += flow->key.src_port;
}

START_TEST(expiry_takes_closed_flows_first)
{
	const uint64_t hour_ns = 3600 * 1000000000ull;
	uint64_t ports = 0;

	START(.flags = VNF_PIPELINE_TRACK);
	for (web.src_port = 1; web.src_port <= 3000; web.src_port++)
		send_packet(&web, web.src_port == 77 ? TH_RST : TH_ACK);
	ck_assert_int_eq(vnf_pipeline_expire(pipeline, hour_ns, 0, count_flow, &ports), 0);
	ck_assert_uint_eq(ports, 77);
	ck_assert_int_eq(vnf_pipeline_expire(pipeline, 0, 0, count_flow, &ports), 0);
	ck_assert_int_eq(vnf_pipeline_walk(pipeline, count_flow, &ports), 0);
	ck_assert_uint_eq(ports, 3000 * 3001 / 2);
}
END_TEST

START_TEST(expiry_goes_by_the_kernels_clock_in_a_time_namespace)
{
	ck_assert_int_eq(unshare(CLONE_NEWTIME), 0);

	FILE *offsets = fopen("/proc/self/timens_offsets", "w");

	ck_assert(offsets && fputs("monotonic 86400 0", offsets) >= 0 && fclose(offsets) == 0);
	ck_assert_int_eq(setns(open("/proc/self/ns/time_for_children", O_RDONLY), 0), 0);
	START(.flags = VNF_PIPELINE_TRACK);
	send_packet(&web, TH_ACK);
	ck_assert_int_eq(vnf_pipeline_expire(pipeline, 3600 * 1000000000ull, 0, NULL, NULL), 0);
	ck_assert_uint_le(flow_of(&web).last_ns, vnf_now_ns());
}
END_TEST

static void reopen_the_other(void *expired, const struct vnf_flow *flow)
{
	++*(int *)expired;
	web.src_port = flow->key.src_port == 1 ? 2 : 1;
	send_packet(&web, TH_SYN);
}

/* Both flows are copied in one batch, while both are closed. */
START_TEST(expiry_spares_a_flow_that_begins_meanwhile)
{
	int expired = 0;

	START(.flags = VNF_PIPELINE_TRACK);
	for (web.src_port = 1; web.src_port <= 2; web.src_port++)
		send_packet(&web, TH_RST);
	ck_assert_int_eq(vnf_pipeline_expire(pipeline, UINT64_MAX, 0, reopen_the_other, &expired),
			 0);
	ck_assert_int_eq(expired, 1);
	ck_assert_uint_eq(flow_of(&web).flags, 0);
}
END_TEST

START_TEST(a_mark_keeps_the_bits_outside_its_mask)
{
	START();
	ck_assert_int_eq(SET(&web, .flags = VNF_ACTION_MARK, .mark = 0x100, .mark_mask = 0xf00), 0);
	skb.mark = 0xabcd;
	send_packet(&web, TH_ACK);
	ck_assert_uint_eq(skb.mark, 0xa1cd);
}
END_TEST

static void pretend_features(uint32_t ifindex, uint32_t features)
{
	ck_assert_int_eq(bpf_map_update_elem(pipeline->features_fd, &ifindex, &features, BPF_ANY),
			 0);
}

static void check_edit(bool xdp, bool ipv6, uint8_t ip_proto)
{
	struct vnf_flow_key from = ipv6 ? frame_key("fd00::9", 9, "fd00::2", 80, ip_proto)
					: frame_key("10.0.0.9", 9, "10.0.0.2", 80, ip_proto);
	struct vnf_flow_key to = ipv6 ? frame_key("2001:db8::77", 999, "fe80::f:3", 8080, ip_proto)
				      : frame_key("192.0.2.7", 999, "172.16.255.3", 8080, ip_proto);
	struct vnf_flow_key reply = frame_reverse(&from);
	struct frame_details before = PLAIN, after = PLAIN;
	struct frame frame, expected;

	before.traffic_class = 10 << 2 | 1;
	after.traffic_class = 46 << 2 | 1;
	ck_assert_int_eq(SET(&from, .rewrite = to, .dscp = 46, .redirect_ifindex = ELSEWHERE,
			     .dst_mac = { 2, 0, 0, 0, 0, 1 }, .src_mac = { 2, 0, 0, 0, 0, 2 },
			     .flags = VNF_ACTION_DSCP | VNF_ACTION_REWRITE | VNF_ACTION_SET_MACS |
				      VNF_ACTION_REDIRECT),
			 0);
	frame = frame_build(&from, before);
	expected = frame_build(&to, after);
	memcpy(expected.data, (uint8_t[]){ 2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2 }, 12);
	ck_assert_int_eq(run(&frame, xdp), xdp ? XDP_REDIRECT : TC_ACT_REDIRECT);
	ck_assert_mem_eq(frame.data, expected.data, expected.bytes);

	frame = frame_build(&reply, before);
	expected = frame_build(&reply, after);
	ck_assert_int_eq(run(&frame, xdp), xdp ? XDP_PASS : TC_ACT_UNSPEC);
	ck_assert_mem_eq(frame.data, expected.data, expected.bytes);
}

START_TEST(edits_give_the_packet_built_from_scratch)
{
	START();
	pretend_features(LOOPBACK, VNF_XDP_REDIRECT);
	pretend_features(ELSEWHERE, VNF_XDP_XMIT);
	for (int i = 0; i < 8; i++)
		check_edit(i & 1, i & 2, i & 4 ? IPPROTO_TCP : IPPROTO_UDP);
}
END_TEST

START_TEST(tc_sends_what_a_driver_cannot)
{
	static const struct {
		uint32_t from, ifindex, to;
		int action;
	} cases[] = {
		{ VNF_XDP_TX, ELSEWHERE, VNF_XDP_XMIT, XDP_PASS },
		{ VNF_XDP_REDIRECT, ELSEWHERE, VNF_XDP_TX, XDP_PASS },
		{ VNF_XDP_REDIRECT, ELSEWHERE, VNF_XDP_XMIT, XDP_REDIRECT },
		{ 0, LOOPBACK, 0, XDP_PASS },
		{ VNF_XDP_TX, LOOPBACK, VNF_XDP_TX, XDP_TX },
	};
	struct vnf_flow_key to = frame_key("10.7.7.7", 7, "10.8.8.8", 8, IPPROTO_TCP);
	struct frame expected = frame_build(&to, PLAIN);

	START();
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		struct frame frame = frame_build(&web, PLAIN);

		pretend_features(LOOPBACK, cases[i].from);
		pretend_features(cases[i].ifindex, cases[i].to);
		SET(&web, .flags = VNF_ACTION_REWRITE | VNF_ACTION_REDIRECT, .rewrite = to,
		    .redirect_ifindex = cases[i].ifindex);
		ck_assert_int_eq(run(&frame, true), cases[i].action);
		if (cases[i].action == XDP_PASS)
			ck_assert_int_eq(run_tc(pipeline->after_xdp_fd, &frame, &skb),
					 TC_ACT_REDIRECT);
		ck_assert_mem_eq(frame.data, expected.data, expected.bytes);
		ck_assert_uint_eq(flow_of(&web).packets[0], i + 1);
	}
}
END_TEST

START_TEST(bad_wildcards_leave_the_old_ones)
{
	struct vnf_action drop = { .size = sizeof(drop), .flags = VNF_ACTION_DROP }, edit = drop;
	struct vnf_rule all = VNF_RULE_INIT, bad[] = { all, all, all, all };
	struct vnf_wildcard list[] = { { &all, &drop }, { &all, &edit }, { &all, &drop } };

	START(.max_wildcards = 2);
	ck_assert_int_eq(vnf_pipeline_set_wildcards(pipeline, list, 1), 0);
	ck_assert_int_eq(vnf_pipeline_set_wildcards(pipeline, list, 3), -ENOSPC);
	edit.flags = VNF_ACTION_REWRITE;
	drop.flags = 0;
	ck_assert_int_eq(vnf_pipeline_set_wildcards(pipeline, list, 2), -EINVAL);
	bad[0].src_prefix_len = 8; /* of no family */
	bad[1].family = VNF_IPV4;
	bad[1].dst_prefix_len = 33;
	bad[2].dst_ports = (struct vnf_port_range){ 81, 80 };
	bad[3].protocol = 256;
	for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++) {
		list[1] = (struct vnf_wildcard){ &bad[i], &drop };
		ck_assert_int_eq(vnf_pipeline_set_wildcards(pipeline, list, 2), -EINVAL);
	}
	ck_assert_int_eq(send_packet(&web, TH_SYN), TC_ACT_SHOT);
	ck_assert_int_eq(vnf_pipeline_set_wildcards(pipeline, NULL, 0), 0);
	ck_assert_int_eq(send_packet(&web, TH_SYN), TC_ACT_UNSPEC);
}
END_TEST

START_TEST(failing_closed_drops_what_cannot_be_read)
{
	struct frame frame = frame_build(&web, PLAIN);

	START(.flags = VNF_PIPELINE_FAIL_CLOSED);
	frame.bytes -= 1;
	ck_assert_int_eq(run(&frame, false), TC_ACT_SHOT);
	frame.bytes = 40;
	ck_assert_int_eq(run(&frame, true), XDP_DROP);
	frame.data[13] = 0x06;
	ck_assert_int_eq(run(&frame, false), TC_ACT_UNSPEC);
	ck_assert_uint_eq(stats().malformed, 2);
	ck_assert_uint_eq(stats().not_ip, 1);
}
END_TEST

START_TEST(failing_closed_holds_for_tracked_flows)
{
	struct vnf_flow_key vxlan = frame_key("10.0.0.9", 9, "10.0.0.2", 4789, IPPROTO_UDP);

	ck_assert_int_eq(unshare(CLONE_NEWNET), 0); /* for the tap */
	START(.miss = VNF_MISS_LISTEN, .flags = VNF_PIPELINE_TRACK | VNF_PIPELINE_FAIL_CLOSED,
	      .tcp_copies = 2, .max_flows = 2);
	vnf_injector_free(pipeline->injector); /* as when the listener dies */
	pipeline->injector = NULL;
	for (int i = 0; i < 5; i++)
		ck_assert_int_eq(send_packet(&web, TH_SYN), TC_ACT_SHOT);
	ck_assert_int_eq(send_packet(&vxlan, 0), TC_ACT_SHOT);
	web.src_port++;
	ck_assert_int_eq(send_packet(&web, TH_SYN), TC_ACT_SHOT);
	ck_assert_uint_eq(stats().refused, 6);
	ck_assert_uint_eq(stats().overflow, 1);
}
END_TEST

START_TEST(strict_holding_ends_once_nobody_has_dispatched_for_long)
{
	ck_assert_int_eq(unshare(CLONE_NEWNET), 0); /* for the tap */
	START(.miss = VNF_MISS_LISTEN, .flags = VNF_PIPELINE_TRACK, .tcp_copies = 2,
	      .max_flows = 1);
	ck_assert_int_eq(vnf_pipeline_set_hold(pipeline, VNF_HOLD_ALWAYS), 0);
	vnf_injector_free(pipeline->injector); /* as when the listener dies */
	pipeline->injector = NULL;
	vnf_pipeline_dispatch(pipeline, 0, 1, remember, NULL);

	struct vnf_flow_key other = web;

	other.src_port++;
	for (int i = 0; i < 5; i++)
		ck_assert_int_eq(send_packet(&web, TH_SYN), TC_ACT_REDIRECT);
	ck_assert_int_eq(send_packet(&other, TH_SYN), TC_ACT_SHOT);
	ck_assert_uint_eq(stats().shed, 1);

	pipeline->globals->queues[0].served_ns -= VNF_PIPELINE_PATIENCE_NS;
	ck_assert_int_eq(send_packet(&web, TH_SYN), TC_ACT_UNSPEC);
	ck_assert_int_eq(send_packet(&other, TH_SYN), TC_ACT_UNSPEC);
	ck_assert_uint_eq(flow_of(&web).withheld, 5);
}
END_TEST

START_TEST(a_label_belongs_to_one_flow)
{
	uint8_t label[VNF_PIPELINE_MAX_LABEL_BYTES], got[sizeof(label)];

	START(.flags = VNF_PIPELINE_LABELS);
	for (size_t i = 0; i < sizeof(label); i++)
		label[i] = i * 7 + i / 256;
	ck_assert_int_eq(SET(&web), 0);

	uint64_t id = flow_of(&web).id;

	/* Long and short in turn, since they are kept in different places. */
	for (size_t turn = 0; turn < sizeof(label); turn++) {
		size_t bytes = turn % 2 ? sizeof(label) - turn / 2 : 1 + turn / 2;

		ck_assert_int_eq(vnf_pipeline_set_label(pipeline, &web, id, label, bytes), 0);
		ck_assert_int_eq(vnf_pipeline_get_label(pipeline, &web, id, got, bytes), bytes);
		ck_assert_mem_eq(got, label, bytes);
		ck_assert_int_eq(vnf_pipeline_get_label(pipeline, &web, id, got, 0), -EMSGSIZE);
		ck_assert_int_eq(vnf_pipeline_get_label(pipeline, &web, id + 1, got, 1), -ENOENT);
	}
	ck_assert_int_eq(vnf_pipeline_remove(pipeline, &web, NULL), 0);
	ck_assert_int_eq(bpf_map_get_next_key(pipeline->table.fds.label_parts, NULL, got), -ENOENT);
}
END_TEST

START_TEST(bad_requests_change_nothing)
{
	struct vnf_pipeline_options options = { .size = sizeof(options), .queues = 65 };
	struct vnf_flow flow = { .size = sizeof(flow) };

	ck_assert_int_eq(vnf_pipeline_new(&options, &pipeline), -EINVAL);
	START();
	ck_assert_int_eq(SET(&web, .flags = 1 << 20), -ENOTSUP);
	ck_assert_int_eq(SET(&web, .flags = VNF_ACTION_DSCP, .dscp = 64), -EINVAL);
	ck_assert_int_eq(SET(&web, .flags = VNF_ACTION_REWRITE), -EINVAL);
	ck_assert_int_eq(SET(&web, .flags = VNF_ACTION_REDIRECT), -EINVAL);
	ck_assert_int_eq(vnf_pipeline_get(pipeline, &web, &flow), -ENOENT);
	ck_assert_int_eq(vnf_pipeline_attach(pipeline, "no-such-link", VNF_HOOK_INGRESS), -ENODEV);
	ck_assert_int_eq(vnf_pipeline_fd(pipeline, 1), -EINVAL);
}
END_TEST

static bool loopback_has_filter(void)
{
	struct vnf_hook hook = { 1, VNF_HOOK_INGRESS, .priority = pipeline->options.priority };
	uint32_t program;

	return vnf_hook_find(&hook, NULL, &program) == 0;
}

static void fail_to_detach(void)
{
	struct rlimit usual;

	ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &usual), 0);
	ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, usual.rlim_max }), 0);

	int result = vnf_pipeline_detach(pipeline, "lo");

	setrlimit(RLIMIT_NOFILE, &usual);
	ck_assert_int_lt(result, 0);
	ck_assert(loopback_has_filter());
}

START_TEST(a_detach_that_failed_is_tried_again)
{
	ck_assert_int_eq(unshare(CLONE_NEWNET), 0);
	START();
	ck_assert_int_eq(vnf_pipeline_attach(pipeline, "lo", VNF_HOOK_INGRESS), 0);
	fail_to_detach();
	ck_assert_int_eq(vnf_pipeline_attach(pipeline, "lo", VNF_HOOK_INGRESS), 0);
	ck_assert_int_eq(vnf_pipeline_repair(pipeline, "lo"), 0);
	fail_to_detach();
	ck_assert_int_eq(vnf_pipeline_repair(pipeline, NULL), 0);
	ck_assert(!loopback_has_filter());
	ck_assert_int_eq(vnf_pipeline_detach(pipeline, "lo"), -ENOENT);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("pipeline");
	TCase *tests = tcase_create("programs");

	tcase_set_timeout(tests, 120);
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, a_miss_passes_and_a_hit_counts_both_ways);
	tcase_add_test(tests, a_clone_is_whole_at_every_size);
	tcase_add_test(tests, a_full_ring_stalls_nothing_and_counts_each_loss);
	tcase_add_test(tests, tracking_stops_copies_at_the_limit_or_at_the_rule);
	tcase_add_test(tests, a_syn_ends_a_closed_flow_and_its_rule);
	tcase_add_test(tests, a_new_connection_reopens_the_way_back);
	tcase_add_test(tests, a_fragment_with_no_room_to_wait_goes_on);
	tcase_add_test(tests, small_packets_wait_in_bounded_numbers);
	tcase_add_test(tests, expiry_takes_closed_flows_first);
	tcase_add_test(tests, expiry_goes_by_the_kernels_clock_in_a_time_namespace);
	tcase_add_test(tests, expiry_spares_a_flow_that_begins_meanwhile);
	tcase_add_test(tests, a_mark_keeps_the_bits_outside_its_mask);
	tcase_add_test(tests, edits_give_the_packet_built_from_scratch);
	tcase_add_test(tests, tc_sends_what_a_driver_cannot);
	tcase_add_test(tests, bad_wildcards_leave_the_old_ones);
	tcase_add_test(tests, failing_closed_drops_what_cannot_be_read);
	tcase_add_test(tests, failing_closed_holds_for_tracked_flows);
	tcase_add_test(tests, strict_holding_ends_once_nobody_has_dispatched_for_long);
	tcase_add_test(tests, a_label_belongs_to_one_flow);
	tcase_add_test(tests, bad_requests_change_nothing);
	tcase_add_test(tests, a_detach_that_failed_is_tried_again);
	suite_add_tcase(suite, tests);
	return suite;
}

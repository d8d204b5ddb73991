// SPDX-License-Identifier: BSD-2-Clause
/* The pipeline's programs against model.h, under random rules. Each round is at one hook. */
#include <sched.h>
#include <string.h>

#include <bpf/bpf.h>
#include <vnf/kernel.h>

#include "check_main.h"
#include "generate.h"
#include "model.h"
#include "pipeline/internal.h"
#include "run.h"
#include "trial.h"

#define NOWHERE 99 /* an ifindex with no MTU to exceed */
#define AS_DPID (VNF_PIPELINE_TRACK | VNF_PIPELINE_INNER_IP | VNF_PIPELINE_CLONE_TUNNELS)

static const struct setting {
	const char *name;
	uint32_t miss, flags, max_flows, max_wildcards;
} settings[] = {
	{ "pipeline, passing", VNF_MISS_PASS, VNF_PIPELINE_IGNORE_VLAN, MODEL_FLOWS_MAX,
	  MODEL_WILDCARDS_MAX },
	{ "pipeline, cloning all", VNF_MISS_CLONE,
	  VNF_PIPELINE_CLONE_ALL | VNF_PIPELINE_KEEP_CLOSED | VNF_PIPELINE_FAIL_CLOSED,
	  MODEL_FLOWS_MAX, 0 },
	{ "pipeline, tracking", VNF_MISS_CLONE, AS_DPID | VNF_PIPELINE_COUNT_ONCE, MODEL_FLOWS_MAX,
	  MODEL_WILDCARDS_MAX },
	{ "pipeline, listening", VNF_MISS_LISTEN, VNF_PIPELINE_TRACK, 32, 0 },
	{ "pipeline, listening by wildcards", VNF_MISS_LISTEN, 0, MODEL_FLOWS_MAX,
	  MODEL_WILDCARDS_MAX },
	{ "pipeline, failing closed", VNF_MISS_LISTEN, AS_DPID | VNF_PIPELINE_FAIL_CLOSED, 24,
	  MODEL_WILDCARDS_MAX },
};

static struct vnf_pipeline *pipeline;
static struct model model;
static struct vnf_flow_key keys[8]; /* those that this round is about */

static struct {
	const struct frame *sent;
	const struct model_outcome *expected;
	uint32_t events;
} heard;

/* Its two ends often differ in one place alone, which decides how the kernel sorts them. */
static struct vnf_flow_key any_key(bool ipv4)
{
	struct vnf_flow_key key = frame_key(ipv4 ? "10.0.0.1" : "fd00::1", 0, "::", 0, 0);

	generate_bytes(key.src + (ipv4 ? 12 : 2), ipv4 ? 4 : 14);
	memcpy(key.dst, key.src, sizeof(key.dst));
	key.ip_proto =
		ANY_OF(IPPROTO_TCP, IPPROTO_TCP, IPPROTO_TCP, IPPROTO_UDP, IPPROTO_UDP,
		       ipv4 ? IPPROTO_ICMP : IPPROTO_ICMPV6, ANY_OF(IPPROTO_SCTP, IPPROTO_GRE));
	if (key.ip_proto == IPPROTO_TCP || key.ip_proto == IPPROTO_UDP) {
		key.src_port = 10000 + generate_below(55536);
		key.dst_port = ANY_OF(0, 53, 443, 443, ANY_OF(2152, 4789, 6081, 8472));
	}
	for (int changes = key.src_port ? generate_below(4) : 1; changes; changes--)
		key.dst[15 - generate_below(ipv4 ? 4 : 14)] ^= 1 + generate_below(255);
	key.vlan = generate_one_in(4) ? generate_below(4096) : 0;
	return key;
}

static struct vnf_flow_key either_way(const struct vnf_flow_key *key)
{
	return generate_one_in(2) ? *key : frame_reverse(key);
}

static struct vnf_action any_action(void)
{
	struct vnf_action action = { .size = sizeof(action), .redirect_ifindex = NOWHERE };

	action.flags = generate_below(2 * VNF_ACTION_CLONE);
	if (!generate_one_in(4))
		action.flags &= ~VNF_ACTION_DROP;
	if (generate_one_in(6))
		action.flags = 0; /* for the short way */
	if (model.options.miss == VNF_MISS_PASS)
		action.flags &= ~VNF_ACTION_KEEP_COPYING;
	action.mark_mask = ANY_OF(0, generate_word());
	action.mark = generate_word() & (action.mark_mask ?: UINT32_MAX);
	action.dscp = generate_below(64);
	generate_bytes(action.src_mac, sizeof(action.src_mac));
	generate_bytes(action.dst_mac, sizeof(action.dst_mac));
	return action;
}

static void set_any_rule(void)
{
	struct vnf_flow_key key = either_way(&ANY_IN(keys));
	struct vnf_action action = any_action();

	if (model.options.flags & VNF_PIPELINE_IGNORE_VLAN)
		key.vlan = 0;
	action.rewrite = any_key(frame_is_ipv4(key.src));
	if (generate_one_in(2))
		memcpy(action.rewrite.src, key.src, sizeof(key.src));
	trial_expect("the result of setting a rule", vnf_pipeline_set(pipeline, &key, &action),
		     model_set(&model, &key, &action));
}

static struct vnf_port_range any_range_near(uint16_t port)
{
	uint16_t first = port + ANY_OF(0, 0, 1, -1, -100), last = port + ANY_OF(0, 0, 1, -1, 100);

	return first > last || generate_below(3) ? (struct vnf_port_range){ 0, UINT16_MAX }
						 : (struct vnf_port_range){ first, last };
}

/* Made from a key of the round, so that prefixes nest and ranges end beside its ports. */
static struct vnf_rule any_match(void)
{
	struct vnf_flow_key key = either_way(&ANY_IN(keys));
	struct vnf_rule match = VNF_RULE_INIT;
	uint32_t bits = frame_is_ipv4(key.src) ? 32 : 128;

	match.protocol = generate_one_in(2) ? key.ip_proto : VNF_ANY_PROTOCOL;
	match.src_ports = any_range_near(key.src_port);
	match.dst_ports = any_range_near(key.dst_port);
	if (generate_one_in(5))
		return match;
	match.family = bits == 32 ? VNF_IPV4 : VNF_IPV6;
	match.src_prefix_len = ANY_OF(0, bits, generate_below(bits));
	match.dst_prefix_len = ANY_OF(0, bits, generate_below(bits));
	if (bits == 32) {
		memcpy(&match.ip.v4.src, key.src + 12, 4);
		memcpy(&match.ip.v4.dst, key.dst + 12, 4);
	} else {
		memcpy(match.ip.v6.src, key.src, 16);
		memcpy(match.ip.v6.dst, key.dst, 16);
	}
	return match;
}

static void set_any_wildcards(void)
{
	struct vnf_wildcard list[MODEL_WILDCARDS_MAX];

	model.wildcard_count = generate_below(MODEL_WILDCARDS_MAX + 1);
	for (size_t i = 0; i < model.wildcard_count; i++) {
		struct model_wildcard *wildcard = &model.wildcards[i];

		wildcard->match = any_match();
		wildcard->rule = any_action();
		wildcard->rule.flags &= ~PIPELINE_EDITS;
		list[i] = (struct vnf_wildcard){ &wildcard->match, &wildcard->rule };
	}
	ck_assert_int_eq(vnf_pipeline_set_wildcards(pipeline, list, model.wildcard_count), 0);
}

static void begin_round(void)
{
	bool tc_only = !pipeline_allows_xdp(&model.options);

	ck_assert_int_eq(vnf_pipeline_expire(pipeline, 0, 0, NULL, NULL), 0);
	ck_assert_int_eq(vnf_pipeline_get_stats(pipeline, &model.stats), 0);
	run_empty_map(pipeline->ethernet.ingress, "fragment_datagrams");
	model.flow_count = model.first_fragment_count = 0;
	model.hook = ANY_OF(VNF_HOOK_INGRESS, VNF_HOOK_EGRESS,
			    tc_only ? VNF_HOOK_INGRESS : VNF_HOOK_XDP);
	for (size_t i = 0; i < sizeof(keys) / sizeof(*keys); i++)
		keys[i] = any_key(i % 2);
	if (model.options.max_wildcards)
		set_any_wildcards();
}

static void count_flow(void *count, const struct vnf_flow *flow)
{
	(void)flow;
	++*(size_t *)count;
}

static void end_round(void)
{
	struct vnf_pipeline_stats stats = { .size = sizeof(stats) };
	size_t count = 0;

	vnf_pipeline_get_stats(pipeline, &stats);
	trial_expect("the totals' being right", memcmp(&stats, &model.stats, sizeof(stats)) == 0,
		     true);
	vnf_pipeline_walk(pipeline, count_flow, &count);
	trial_expect("the count of flows", count, model.flow_count);
	for (size_t i = 0; i < model.flow_count; i++) {
		const struct vnf_flow *expected = &model.flows[i].counts;
		struct vnf_flow flow = { .size = sizeof(flow) };

		trial_expect("reading a flow", vnf_pipeline_get(pipeline, &expected->key, &flow),
			     0);
		trial_expect("a flow's flags", flow.flags, expected->flags);
		for (int side = 0; side < 2; side++) {
			trial_expect("a flow's packets", flow.packets[side],
				     expected->packets[side]);
			trial_expect("a flow's bytes", flow.bytes[side], expected->bytes[side]);
		}
	}
}

static struct frame in_tunnel(const struct frame *inner, bool inner_is_ipv4)
{
	struct vnf_flow_key key = any_key(generate_one_in(2));
	struct frame_details details = generate_details(&key);

	key.ip_proto = inner_is_ipv4 ? IPPROTO_IPIP : IPPROTO_IPV6;
	details.payload = inner->data + FRAME_ETHERNET_BYTES;
	details.payload_bytes = inner->bytes - FRAME_ETHERNET_BYTES;
	return frame_build(&key, details);
}

/* From the packet's destination, or from a router on its way. */
static struct frame error_about(const struct frame *packet, const struct vnf_flow_key *key)
{
	bool ipv4 = frame_is_ipv4(key->src);
	struct vnf_flow_key back = generate_one_in(2) ? frame_reverse(key) : any_key(ipv4);
	uint32_t bytes = packet->bytes - FRAME_ETHERNET_BYTES, most = ANY_OF(28, 48, 56, 500);

	memcpy(back.dst, key->src, sizeof(back.dst));
	back.ip_proto = ipv4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;
	return frame_build(&back,
			   (struct frame_details){ .icmp_type = ANY_OF(2, 3, 3, 4, 11, 12),
						   .payload = packet->data + FRAME_ETHERNET_BYTES,
						   .payload_bytes = bytes < most ? bytes : most });
}

static struct frame any_frame(void)
{
	struct vnf_flow_key key = either_way(&ANY_IN(keys));
	struct frame frame = frame_build(&key, generate_details(&key));

	if (generate_one_in(8))
		frame = error_about(&frame, &key);
	if (generate_one_in(10) && frame.bytes < 1500)
		frame = in_tunnel(&frame, frame_is_ipv4(key.src));
	if (key.vlan)
		generate_tag(&frame, key.vlan);
	generate_oddities(&frame);
	return frame;
}

static void hear(void *context, const struct vnf_event *event)
{
	struct frame copy = { 0 };

	(void)context;
	heard.events += 1 << event->type;
	if (!event->packet)
		return;
	copy.bytes = event->packet->bytes;
	memcpy(copy.data, event->packet->data, copy.bytes);
	trial_expect_frame(&copy, heard.sent);
	trial_expect("the event's key's being right",
		     memcmp(&event->key, &heard.expected->key, sizeof(event->key)) == 0, true);
	trial_expect("the event's hook", event->hook, model.hook);
	trial_meet("sent up");
}

static void try_packet(void)
{
	static const int at_tc[] = { TC_ACT_UNSPEC, TC_ACT_SHOT, TC_ACT_REDIRECT, TC_ACT_REDIRECT };
	static const int at_xdp[] = { XDP_PASS, XDP_DROP, -1, XDP_REDIRECT };
	struct frame sent = any_frame(), got = sent;
	struct __sk_buff skb = { .mark = generate_word() };
	bool xdp = model.hook == VNF_HOOK_XDP, sum_holds = true;
	int program = model.hook == VNF_HOOK_INGRESS ? pipeline->ethernet.ingress
						     : pipeline->ethernet.egress;

	if (generate_one_in(12))
		set_any_rule();
	if (!xdp && !run_tc_takes(&sent))
		return;
	trial_send(&sent);

	struct model_outcome expected = model_run(&model, &sent, skb.mark);

	if (expected.fate == MODEL_EARLY)
		return;

	int action = xdp ? run_xdp(pipeline->xdp_fd, &got, 0)
			 : run_tc_summed(program, &got, &skb, &sum_holds);

	trial_expect("the device's sum's being right", sum_holds, true);
	trial_expect("the action", action, (xdp ? at_xdp : at_tc)[expected.fate]);
	trial_expect("the mark", skb.mark, expected.mark);
	trial_expect_frame(&got, &expected.frame);
	trial_expect_sound(&got);
	heard = (typeof(heard)){ &sent, &expected, 0 };
	vnf_pipeline_dispatch(pipeline, 0, SIZE_MAX, hear, NULL);
	trial_expect("the set of events", heard.events, expected.events);
}

START_TEST(the_pipeline_does_as_the_model)
{
	const struct setting *setting = &settings[_i];
	const char *cases[] = { "rewritten",
				"error translated",
				"fragment translated",
				"inner packet",
				"malformed",
				"checksums verified",
				"sent up",
				setting->max_wildcards ? "wildcard" : NULL,
				NULL };
	uint32_t able = VNF_XDP_REDIRECT | VNF_XDP_XMIT;

	ck_assert_int_eq(unshare(CLONE_NEWNET), 0); /* for the tap */
	model.stats.size = sizeof(model.stats);
	model.options = (struct vnf_pipeline_options){ .size = sizeof(model.options),
						       .miss = setting->miss,
						       .flags = setting->flags,
						       .max_flows = setting->max_flows,
						       .max_wildcards = setting->max_wildcards,
						       .tcp_copies = 5,
						       .udp_copies = 3 };
	ck_assert_int_eq(vnf_pipeline_new(&model.options, &pipeline), 0);
	bpf_map_update_elem(pipeline->features_fd, &(uint32_t){ 1 }, &able, BPF_ANY);
	bpf_map_update_elem(pipeline->features_fd, &(uint32_t){ NOWHERE }, &able, BPF_ANY);
	trial_run(&(struct trial){ setting->name, begin_round, try_packet, end_round, cases });
	vnf_pipeline_free(pipeline);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("the pipeline against its model");
	TCase *test = tcase_create("model");

	tcase_add_loop_test(test, the_pipeline_does_as_the_model, 0,
			    sizeof(settings) / sizeof(*settings));
	suite_add_tcase(suite, test);
	return suite;
}

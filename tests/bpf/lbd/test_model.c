// SPDX-License-Identifier: BSD-2-Clause
/* lbd's programs against model.h, at tc and at XDP, with every kind of service at once. */
#include "check_main.h"
#include "generate.h"
#include "model.h"
#include "rig.h"
#include "trial.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define FIRST_PORT 80
#define CLIENT_SEQ 0xfffffff0 /* so that they wrap */
#define BACKEND_SEQ 0x7ffffff0

static const struct version {
	const char *service, *own, *near[2], *far[2], *clients[4], *denied, *router;
} versions[] = {
	{ "10.9.9.9",
	  "10.2.0.1",
	  { "10.2.0.11", "10.2.0.12" },
	  { "10.3.0.1", "10.3.0.2" },
	  { "10.1.0.2", "10.1.0.2", "198.51.100.255", "10.2.0.77" },
	  "10.1.0.66",
	  "192.0.2.1" },
	{ "fd00:9::9",
	  "fd00:2::1",
	  { "fd00:2::11", "fd00:2::12" },
	  { "fd00:3::1", "fd00:3::2" },
	  { "fd00:1::2", "fd00:1::2", "2001:db8:ffff:ffff:1:2:3:4", "fd00:2::77" },
	  "fd00:1::66",
	  "2001:db8::1" },
};

static const struct kind {
	const char *settings;
	struct model_service service;
} kinds[] = {
	{ "forward = nat", { .forward = LB_FORWARD_NAT, .backend_count = 2 } },
	{ "forward = fullnat\nscheduler = leastconn",
	  { .forward = LB_FORWARD_FULLNAT, .backend_count = 2 } },
	{ "forward = dsr", { .forward = LB_FORWARD_DSR, .backend_count = 2 } },
	{ "forward = dsr", { .forward = LB_FORWARD_DSR, .backend_count = 2, .tunnel = true } },
	{ "forward = dsr\nscheduler = maglev",
	  { .forward = LB_FORWARD_DSR, .backend_count = 1, .tunnel = true, .by_hash = true } },
	{ "forward = nat", { .forward = LB_FORWARD_NAT } },
};

static struct model_service services[COUNT(versions) * COUNT(kinds) * 2];
static struct vnf_flow_key requests[6]; /* those that this round is about */
static struct model model;
static struct rig rig;
static bool with_xdp;

static void print_endpoint(FILE *config, const char *key, const char *address, unsigned int port)
{
	fprintf(config, strchr(address, ':') ? "\n%s = [%s]:%u" : "\n%s = %s:%u", key, address,
		port);
}

static void add_service(FILE *config, size_t number)
{
	const struct version *v = &versions[number % 2];
	const struct kind *kind = &kinds[number / 4];
	struct model_service *service = &services[number];
	uint16_t port = FIRST_PORT + number / 4;
	bool udp = number / 2 % 2;

	*service = kind->service;
	service->listen =
		frame_key(v->service, 0, v->service, port, udp ? IPPROTO_UDP : IPPROTO_TCP);
	service->backend_port = service->forward == LB_FORWARD_DSR ? port : 8000 + port;
	frame_parse_address(v->own, service->own);
	frame_parse_address(v->denied, service->denied);
	fprintf(config, "\n[service s%zu]\n%s\nprotocol = %s\ndeny = %s", number, kind->settings,
		udp ? "udp" : "tcp", v->denied);
	print_endpoint(config, "listen", v->service, port);
	for (size_t i = 0; i < (service->backend_count ?: 1); i++) {
		const char *address = service->tunnel ? v->far[i] : v->near[i];

		frame_parse_address(address, service->backends[i]);
		print_endpoint(config, "backend", address, service->backend_port);
	}
	fputs(service->backend_count ? "\n" : " weight=0\n", config);
}

static struct vnf_flow_key read_choice(const struct vnf_flow_key *request)
{
	struct lb_slot slot = rig_flow(&rig, request);
	struct vnf_flow_key onward = *request;

	trial_expect("the flow's being in the table", slot.flow != NULL, true);
	if (slot.flow) {
		memcpy(onward.src, &slot.flow->source, sizeof(onward.src));
		memcpy(onward.dst, &slot.backend->address, sizeof(onward.dst));
		onward.src_port = ntohs(slot.flow->source_port);
		onward.dst_port = ntohs(slot.backend->port);
	}
	return onward;
}

/* Reads the datapath's counters into those of a model. */
static void read_counters(struct model *into)
{
	const struct tables *tables = &rig.datapath->tables;

	into->scheduled = tables_stats(tables, 0).flows;
	for (uint32_t id = 1; id <= 2 * COUNT(services); id++) {
		struct lb_stats stats = tables_stats(tables, id);

		for (int reply = 0; reply < 2; reply++) {
			into->packets[reply] += stats.packets[reply];
			into->bytes[reply] += stats.bytes[reply];
		}
		for (int reason = 0; reason < LB_DROP_COUNT; reason++)
			into->drops[reason] +=
				*tables_drops(tables, id, reason) +
				(reason < LB_DROP_ROOM ? tables->backends[id].drops[reason] : 0);
	}
}

static struct vnf_flow_key any_request(void)
{
	size_t number = generate_below(COUNT(services));
	const struct version *v = &versions[number % 2];
	struct vnf_flow_key key = services[number].listen;

	frame_parse_address(generate_one_in(16) ? v->denied : ANY_IN(v->clients), key.src);
	key.src_port = ANY_OF(1, 65535, FIRST_PORT, 8000 + FIRST_PORT, generate_below(65536));
	return key;
}

static void begin_round(void)
{
	rig_forget(&rig);
	model = (struct model){ services, COUNT(services), .choice = read_choice };
	read_counters(&model);
	for (size_t i = 0; i < COUNT(requests); i++)
		requests[i] = any_request();
}

static void end_round(void)
{
	static struct model counted;

	memset(&counted, 0, sizeof(counted));
	read_counters(&counted);
	trial_expect("the count of flows", counted.scheduled, model.scheduled);
	for (int reply = 0; reply < 2; reply++) {
		trial_expect("a count of packets", counted.packets[reply], model.packets[reply]);
		trial_expect("a count of bytes", counted.bytes[reply], model.bytes[reply]);
	}
	for (int reason = 0; reason < LB_DROP_COUNT; reason++)
		trial_expect("a count of drops", counted.drops[reason], model.drops[reason]);
}

static uint32_t about(uint32_t number)
{
	return number + ANY_OF(0, 0, 1, 1, 1, 100, 1 << 17, 1 << 23, generate_word());
}

static struct frame packet_of(const struct vnf_flow_key *key, bool reply)
{
	struct frame_details details = generate_details(key);

	details.seq = about(reply ? BACKEND_SEQ : CLIENT_SEQ);
	details.ack = about(reply ? CLIENT_SEQ : BACKEND_SEQ);
	return frame_build(key, details);
}

/* From a router or from the far end, about a packet that went against `key`. */
static struct frame error_along(struct vnf_flow_key key, bool reply)
{
	struct vnf_flow_key back = frame_reverse(&key);
	struct frame quoted = packet_of(&back, !reply);
	size_t bytes = ANY_OF(28, 32, 48, 52, 100, 520, 1200, generate_below(100));
	bool ipv4 = frame_is_ipv4(key.src);

	key.ip_proto = ipv4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;
	if (generate_one_in(2))
		frame_parse_address(versions[!ipv4].router, key.src);

	struct frame_details details = generate_details(&key);

	details.payload = quoted.data + FRAME_ETHERNET_BYTES;
	quoted.bytes -= FRAME_ETHERNET_BYTES;
	details.payload_bytes = bytes < quoted.bytes ? bytes : quoted.bytes;
	return frame_build(&key, details);
}

static struct frame any_frame(const struct vnf_flow_key *request)
{
	const struct model_flow *flow = model_find(&model, request);
	bool reply = flow && generate_below(5) < 2;
	struct vnf_flow_key key = reply ? frame_reverse(&flow->onward) : *request;
	struct frame frame = generate_one_in(6) ? error_along(key, reply) : packet_of(&key, reply);

	generate_oddities(&frame);
	return frame;
}

static enum model_fate run_at_tc(struct frame *frame, bool summed)
{
	struct __sk_buff skb = { .ifindex = rig.front };
	bool sum_holds = true;

	if (!run_tc_takes(frame))
		return MODEL_PASSED;

	int action = summed ? run_tc_summed(rig.datapath->ingress_fd, frame, &skb, &sum_holds)
			    : rig_tc(&rig, frame);

	trial_expect("the device's sum's being right", sum_holds, true);
	if (action == TC_ACT_UNSPEC)
		return MODEL_PASSED;
	if (action == TC_ACT_SHOT)
		return MODEL_DROPPED;
	trial_expect("the action at tc", action, TC_ACT_REDIRECT);
	return MODEL_FORWARDED;
}

/* What XDP passes must reach tc as it came. */
static enum model_fate run_hooks(struct frame *frame, bool summed)
{
	struct frame sent = *frame;
	int action = with_xdp ? rig_xdp(&rig, frame) : XDP_PASS;

	if (action == XDP_PASS) {
		trial_expect_frame(frame, &sent);
		return run_at_tc(frame, summed);
	}
	if (action == XDP_DROP)
		return MODEL_DROPPED;
	trial_expect("the action at XDP", action, frame->data[11] == 1 ? XDP_TX : XDP_REDIRECT);
	trial_meet("at XDP");
	return MODEL_FORWARDED;
}

/* Now and then a packet goes through the kernel's neighbour code, which sets them later. */
static void expect_macs(struct model_outcome *expected, const struct frame *got)
{
	const uint8_t *to = expected->way.towards;
	uint8_t host = !frame_is_ipv4(to) ? to[15] : to[15] / 10 << 4 | to[15] % 10;
	uint8_t subnet = frame_is_ipv4(to) ? to[13] : to[3];
	uint8_t macs[12] = { 2,
			     [5] = subnet == 2	 ? host
				   : subnet == 3 ? 0x11
						 : 2,
			     2, [11] = subnet == 2 || subnet == 3 ? 3 : 1 };

	if (memcmp(got->data, expected->frame.data, sizeof(macs)) == 0)
		return;
	memcpy(expected->frame.data, macs, sizeof(macs));
	trial_meet("to the next hop");
}

static enum model_fate try_frame(const struct vnf_flow_key *request, const struct frame *sent,
				 bool summed)
{
	struct frame got = *sent;
	struct lb_flow *record = rig_flow(&rig, request).flow;

	if (model_is_failure(&model, sent))
		return MODEL_PASSED;
	/* However slowly the test runs, no SYN is to seem unanswered. */
	if (record)
		record->opened = lb_now_exact() + LB_SECONDS(100);
	trial_send(sent);

	enum model_fate fate = run_hooks(&got, summed);
	struct model_outcome expected = model_run(&model, sent, &got);
	const struct model_flow *flow = model_find(&model, request);
	const __u64 *word = rig_flow(&rig, request).word;

	trial_expect("the fate", fate,
		     expected.fate == MODEL_ANSWERED ? MODEL_FORWARDED : expected.fate);
	if (expected.fate == MODEL_FORWARDED) {
		expect_macs(&expected, &got);
		trial_meet(expected.way.reply		  ? "reply"
			   : expected.way.service->tunnel ? "tunnelled"
							  : "request");
	}
	if (expected.fate != MODEL_DROPPED) {
		trial_expect_frame(&got, &expected.frame);
		trial_expect_sound(&got);
	}
	trial_expect("the flow's being in the table", word != NULL, flow != NULL);
	if (word && flow && request->ip_proto == IPPROTO_TCP)
		trial_expect("the flow's state", lb_word_state(*word), flow->state);
	return expected.fate;
}

static void try_packet(void)
{
	const struct vnf_flow_key *request = &ANY_IN(requests);
	struct frame frame = any_frame(request);

	/* A device's sum matters only in a packet that goes on. */
	if (try_frame(request, &frame, false) == MODEL_FORWARDED && generate_one_in(4))
		try_frame(request, &frame, true);
}

START_TEST(the_datapath_does_as_the_model)
{
	const char *cases[] = { "request",
				"reply",
				"tunnelled",
				"full NAT",
				"later fragment",
				"ICMP error",
				"reset",
				"unreachable",
				"too big",
				"too old",
				"to the next hop",
				"checksums verified",
				_i ? "at XDP" : NULL,
				NULL };
	CLEANUP(free) char *text = NULL;
	size_t bytes;
	FILE *config = open_memstream(&text, &bytes);

	for (size_t i = 0; i < COUNT(services); i++)
		add_service(config, i);
	ck_assert_int_eq(fclose(config), 0);
	with_xdp = _i;
	rig_start(&rig, text);
	trial_run(&(struct trial){ with_xdp ? "lbd at XDP" : "lbd at tc", begin_round, try_packet,
				   end_round, cases });
	rig_stop(&rig);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("lbd against its model");
	TCase *test = tcase_create("model");

	tcase_add_loop_test(test, the_datapath_does_as_the_model, 0, 2);
	suite_add_tcase(suite, test);
	return suite;
}

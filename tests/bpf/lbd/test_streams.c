// SPDX-License-Identifier: BSD-2-Clause
/* Frames that no host's stack would send on request: for ranges, the other IP version and PROXY. */
#include "check_main.h"
#include "dissect.h"
#include "rig.h"

#include "act/endpoints.h"

#define PROXY_BYTES 28

static const char config_text[] =
	"[service range]\nlisten = 10.9.9.9:21, 10.9.9.8:1001-20000\nprotocol = tcp, udp\n"
	"backend = 10.2.0.11\n"
	"[service to6]\nlisten = 10.9.9.6:53\nprotocol = udp\nforward = fullnat\n"
	"backend = [fd00:2::11]:5353\n"
	"[service to4]\nlisten = [fd00:9::4]:53\nprotocol = udp\nforward = fullnat\n"
	"backend = 10.2.0.11:5353\n"
	"[service proxied]\nlisten = 10.9.9.7:25\nproxy_protocol = v2\nbackend = 10.2.0.12:25\n";

static struct rig rig;

/* Returns the action. What is forwarded must be readable, and a device's sum of it still right. */
static int pass(struct frame *frame, struct view *view)
{
	bool sum_holds;
	int action = run_tc_summed(rig.datapath->ingress_fd, frame,
				   &(struct __sk_buff){ .ifindex = rig.front }, &sum_holds);

	ck_assert(action != TC_ACT_REDIRECT || sum_holds);
	ck_assert_int_eq(dissect_frame(frame, view), READ_WELL);
	ck_assert(view->first_fragment || view->later_fragment || dissect_is_sound(frame, view));
	return action;
}

static int send_one(struct vnf_flow_key key, struct frame_details details, struct view *view)
{
	struct frame frame = frame_build(&key, details);

	return pass(&frame, view);
}

static void assert_range_is_served(void)
{
	static const uint16_t ports[] = { 21, 1000, 1001, 1023, 1024, 16383, 16384, 20000, 20001 };
	struct view view;

	for (size_t i = 0; i < ARRAY_SIZE(ports); i++) {
		struct vnf_flow_key key =
			frame_key("10.1.0.2", 40000, "10.9.9.8", ports[i], IPPROTO_UDP);
		bool served = ports[i] > 1000 && ports[i] <= 20000;

		ck_assert_int_eq(send_one(key, (struct frame_details){}, &view),
				 served ? TC_ACT_REDIRECT : TC_ACT_UNSPEC);
		ck_assert_uint_eq(view.key.dst_port, ports[i]);
	}
}

static void assert_reply_comes_from(const char *address, uint16_t port)
{
	struct vnf_flow_key reply = frame_key("10.2.0.11", port, "10.1.0.2", 40000, IPPROTO_UDP);
	struct vnf_flow_key wanted = frame_key(address, port, "10.1.0.2", 40000, IPPROTO_UDP);
	struct view view;

	ck_assert_int_eq(send_one(reply, (struct frame_details){ .payload_bytes = 20 }, &view),
			 TC_ACT_REDIRECT);
	ck_assert_mem_eq(view.key.src, wanted.src, sizeof(wanted.src));
}

START_TEST(a_flow_keeps_the_address_and_port_that_its_service_gave_up)
{
	rig_start(&rig, config_text);

	const struct tables *tables = &rig.datapath->tables;
	struct error error;

	assert_range_is_served();
	assert_reply_comes_from("10.9.9.8", 16384);

	/* As after years of changing addresses. */
	for (uint32_t id = 1; id < LB_ADDRESS_RECORDS; id++)
		tables->addresses[id].address.halves[1] =
			tables->addresses[id].address.halves[1] ?: id;

	struct config *config = config_parse(
		"test",
		"[service range]\nlisten = 10.9.9.1:21, 10.9.9.2:21, 10.9.9.3:21, 10.9.9.8:1001\nbackend = 10.2.0.11\n",
		&error);
	uint16_t id = rig.config->services[0].id;

	ck_assert_int_eq(registry_reserve(rig.registry, config, &error), 0);
	ck_assert_uint_eq(config->services[0].id, id);
	config_free(config);

	config = config_parse(
		"test",
		"[service new]\nlisten = 10.9.9.1:21, 10.9.9.2:21, 10.9.9.3:21\nbackend = 10.2.0.12\n",
		&error);

	CLEANUP(network_free) struct network *network = network_observe(config, 0, &error);

	ck_assert_int_eq(registry_reserve(rig.registry, config, &error), 0);
	registry_commit(rig.registry, config, 1);
	config_free(rig.config);
	rig.config = config;
	ck_assert_int_eq(endpoints_sync(rig.registry, config, network), 0);
	assert_reply_comes_from("10.9.9.8", 16384);

	struct vnf_flow_key key = frame_key("10.1.0.2", 40000, "10.9.9.8", 16384, IPPROTO_UDP);

	endpoints_end_pass(rig.registry);
	endpoints_note_flow(rig.registry, rig_flow(&rig, &key).flow);
	endpoints_end_pass(rig.registry);
	assert_reply_comes_from("10.9.9.8", 16384);
	ck_assert_uint_eq(tables->state->ports[htons(16383)], 0);

	rig_forget(&rig);
	for (uint32_t entry = 0; entry < 2 * tables->state->bucket_count * LB_WAYS; entry++)
		ck_assert_uint_eq(tables->index[entry / LB_WAYS].words[entry % LB_WAYS], 0);
	rig_stop(&rig);
}
END_TEST

START_TEST(any_datagram_crosses_to_the_other_version)
{
	static const struct crossing {
		bool from_ipv6;
		struct frame_details details;
	} crossings[] = {
		{ false, { .traffic_class = 0xb9, .payload_bytes = 1 } },
		{ false, { .ipv4_option_bytes = 40, .payload_bytes = 101 } },
		{ false, { .no_checksum = true, .payload_bytes = 1401 } },
		{ false,
		  { .more_fragments = true, .may_fragment = true, .id = 7, .payload_bytes = 64 } },
		{ true, { .traffic_class = 0xb9, .payload_bytes = 1301 } },
		{ true, { .extensions = { { IPPROTO_DSTOPTS, 48 } }, .payload_bytes = 3 } },
		{ true,
		  { .extensions = { { IPPROTO_FRAGMENT, 8 } },
		    .more_fragments = true,
		    .id = 7,
		    .payload_bytes = 64 } },
	};

	rig_start(&rig, config_text);
	for (const struct crossing *it = crossings; it < crossings + ARRAY_SIZE(crossings); it++) {
		struct vnf_flow_key key =
			it->from_ipv6 ? frame_key("fd00:1::2", 4000, "fd00:9::4", 53, IPPROTO_UDP)
				      : frame_key("10.1.0.2", 4000, "10.9.9.6", 53, IPPROTO_UDP);
		struct frame frame = frame_build(&key, it->details);
		struct view view;

		ck_assert_int_eq(pass(&frame, &view), TC_ACT_REDIRECT);
		ck_assert_int_eq(view.ipv6, !it->from_ipv6);
		ck_assert_uint_eq(view.key.dst_port, 5353);
		ck_assert_uint_eq(view.ttl, 63);
		ck_assert_uint_eq(view.end - view.l4, 8 + it->details.payload_bytes);
		ck_assert_uint_ne(frame_get(frame.data + view.l4 + 6, 2), 0);
		ck_assert_uint_eq(frame_get(frame.data + view.l3, 2) >> (view.ipv6 ? 4 : 0) & 0xff,
				  it->details.traffic_class);
		ck_assert_int_eq(view.first_fragment, it->details.more_fragments);
		ck_assert(!view.first_fragment || view.id == it->details.id);
	}
	rig_stop(&rig);
}
END_TEST

static uint32_t acknowledged; /* by the client */

static int from_client(uint8_t flags, uint32_t seq, uint16_t payload_bytes, struct view *view)
{
	return send_one(frame_key("10.1.0.2", 4000, "10.9.9.7", 25, IPPROTO_TCP),
			(struct frame_details){ .tcp_flags = flags,
						.seq = seq,
						.ack = acknowledged,
						.payload_bytes = payload_bytes },
			view);
}

/* Returns the acknowledgement that the client gets. */
static uint32_t from_backend(uint8_t flags, uint32_t seq, uint32_t ack)
{
	struct view view;

	ck_assert_int_eq(
		send_one(frame_key("10.2.0.12", 25, "10.1.0.2", 4000, IPPROTO_TCP),
			 (struct frame_details){ .tcp_flags = flags, .seq = seq, .ack = ack },
			 &view),
		TC_ACT_REDIRECT);
	return view.ack;
}

/* The client's SYN has the number `first`, and the backend's `own`. */
static void assert_the_header_is_ours(uint32_t first, uint32_t own)
{
	const uint32_t gap = first + 1 - PROXY_BYTES;
	struct view view;

	ck_assert_int_eq(from_client(TH_SYN, first, 40, &view), TC_ACT_REDIRECT);
	ck_assert_uint_eq(view.seq, gap - 1);
	ck_assert_uint_eq(view.end, view.l4 + view.tcp_header_bytes);
	ck_assert_uint_eq(from_backend(TH_SYN | TH_ACK, own, gap), first + 1);
	/* A SYN cookie holds for both numbers moved by the same amount. */
	acknowledged = own + 1 + 100;
	ck_assert_int_eq(from_client(TH_ACK, gap + 100, PROXY_BYTES, &view), TC_ACT_SHOT);
	acknowledged = own + 1;
	ck_assert_int_eq(from_client(TH_ACK, gap, PROXY_BYTES, &view), TC_ACT_SHOT);
	ck_assert_int_eq(from_client(TH_ACK, first - 1, 100, &view), TC_ACT_SHOT);
	ck_assert_int_eq(from_client(TH_ACK, first + 1, 0, &view), TC_ACT_REDIRECT);
	ck_assert_uint_eq(view.seq, gap);
	ck_assert_uint_eq(view.end, view.l4 + view.tcp_header_bytes + PROXY_BYTES);
	ck_assert_uint_eq(from_backend(TH_ACK, own + 1, gap), first + 1);
	ck_assert_uint_eq(from_backend(TH_ACK, own + 1, first + 1), first + 1);
	ck_assert_int_eq(from_client(TH_ACK, first + 1, 0, &view), TC_ACT_REDIRECT);
	ck_assert_uint_eq(view.end, view.l4 + view.tcp_header_bytes);
}

START_TEST(no_client_can_write_its_own_proxy_header)
{
	struct view view;

	rig_start(&rig, config_text);
	/* Ahead of the backend's answer, which may be to an earlier SYN. */
	from_client(TH_SYN, 5, 0, &view);
	ck_assert_int_eq(from_client(TH_ACK, 1000, PROXY_BYTES, &view), TC_ACT_SHOT);
	assert_the_header_is_ours(10, 900);
	/* The backend has lost that connection, and takes another on the same flow. */
	assert_the_header_is_ours(1 << 30, 1 << 20);

	/* With its connection gone, a backend that sends SYN cookies would take the handshake
	 * again. */
	const uint32_t first = (1 << 30) + 1;

	ck_assert_int_eq(from_client(TH_RST, first + (1 << 20), 0, &view), TC_ACT_SHOT);
	from_backend(TH_ACK | TH_FIN, acknowledged, first);
	ck_assert_int_eq(from_client(TH_ACK, first - PROXY_BYTES, 40, &view), TC_ACT_SHOT);
	ck_assert_int_eq(from_client(TH_ACK, first, 40, &view), TC_ACT_REDIRECT);
	ck_assert_int_eq(from_client(TH_RST, first, 0, &view), TC_ACT_REDIRECT);
	ck_assert_int_eq(from_client(TH_ACK, first, 40, &view), TC_ACT_SHOT);
	rig_stop(&rig);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("lbd's ranges, versions and headers");
	TCase *test = tcase_create("frames");

	tcase_add_test(test, a_flow_keeps_the_address_and_port_that_its_service_gave_up);
	tcase_add_test(test, any_datagram_crosses_to_the_other_version);
	tcase_add_test(test, no_client_can_write_its_own_proxy_header);
	suite_add_tcase(suite, test);
	return suite;
}

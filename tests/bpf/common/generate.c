// SPDX-License-Identifier: BSD-2-Clause
#include "generate.h"

#include <linux/if_ether.h>
#include <stdlib.h>

static unsigned short state[3];

void generate_seed(uint32_t seed)
{
	state[0] = 0x330e;
	state[1] = seed;
	state[2] = seed >> 16;
}

uint32_t generate_word(void)
{
	return jrand48(state);
}

uint32_t generate_below(uint32_t limit)
{
	return (uint64_t)generate_word() * limit >> 32;
}

bool generate_one_in(uint32_t count)
{
	return generate_below(count) == 0;
}

void generate_bytes(uint8_t *data, size_t bytes)
{
	for (size_t i = 0; i < bytes; i++)
		data[i] = generate_below(256);
}

/* Up to one more than is allowed; and some that end about where a parser stops looking. */
static void choose_extensions(struct frame_details *details, bool fragment)
{
	size_t count = generate_one_in(4) ? generate_below(FRAME_EXTENSIONS_MAX) : 0;

	for (size_t i = 0; i < count; i++) {
		details->extensions[i].type =
			ANY_OF(IPPROTO_HOPOPTS, IPPROTO_ROUTING, IPPROTO_DSTOPTS);
		details->extensions[i].bytes = ANY_OF(8, 8, 16, 24);
	}
	if (count && generate_one_in(8))
		details->extensions[0].bytes = 8 * (105 + generate_below(20));
	if (!fragment)
		return;

	size_t at = generate_one_in(4) ? generate_below(count + 1) : count;

	details->extensions[at] = (struct frame_extension){ IPPROTO_FRAGMENT, 8 };
}

struct frame_details generate_details(const struct vnf_flow_key *key)
{
	static uint8_t payload[1500];
	struct frame_details details = { .payload = payload };
	bool fragment = generate_one_in(5);

	details.traffic_class = generate_below(256);
	details.hops = generate_one_in(8) ? ANY_OF(62, 63, 64, 65) : generate_below(60);
	details.may_fragment = fragment || generate_one_in(2);
	details.id = generate_below(2);
	if (fragment) {
		details.fragment_offset_bytes = ANY_OF(0, 0, 0, 8, 1448, 65528);
		details.more_fragments = !generate_one_in(4);
	}
	details.ipv4_option_bytes = generate_one_in(4) ? 4 * generate_below(11) : 0;
	choose_extensions(&details, fragment);

	details.tcp_flags = ANY_OF(TH_SYN, TH_SYN, TH_SYN | TH_ACK, TH_ACK, TH_ACK, TH_ACK,
				   TH_ACK | TH_PUSH, TH_FIN | TH_ACK, TH_RST, generate_below(256));
	details.tcp_option_bytes = generate_one_in(2) ? 4 * generate_below(11) : 0;
	details.seq = generate_word();
	details.ack = generate_word();
	details.icmp_type = ANY_OF(1, 2, 3, 4, 5, 8, 11, 12, 128, 132, 133, 135, 137, 138);
	details.no_checksum = key->ip_proto == IPPROTO_UDP && generate_one_in(8);
	details.payload_bytes = generate_one_in(16) ? 1380 + generate_below(120)
						    : generate_below(ANY_OF(4, 100, 100, 400));
	generate_bytes(payload, details.payload_bytes);
	return details;
}

void generate_tag(struct frame *frame, uint16_t vlan)
{
	uint8_t *tag = frame_insert(frame, 12, 4);

	frame_put(tag, ANY_OF(ETH_P_8021Q, ETH_P_8021AD), 2);
	frame_put(tag + 2, generate_below(16) << 12 | vlan, 2);
}

static void add_shim(struct frame *frame)
{
	uint16_t type = frame_get(frame->data + 12, 2);
	size_t labels = generate_below(8);

	if (type != ETH_P_IP && type != ETH_P_IPV6)
		return;
	if (labels) {
		frame_insert(frame, FRAME_ETHERNET_BYTES, 4 * labels)[4 * labels - 2] = 1;
		frame_put(frame->data + 12, ANY_OF(ETH_P_MPLS_UC, ETH_P_MPLS_MC), 2);
	} else {
		frame_insert(frame, FRAME_ETHERNET_BYTES, 8)[7] = type == ETH_P_IP ? 0x21 : 0x57;
		frame_put(frame->data + 12, ETH_P_PPP_SES, 2);
	}
}

/* Most often among the headers. */
static size_t any_offset(const struct frame *frame)
{
	size_t span = ANY_OF(28, 68, 140, sizeof(frame->data));

	return generate_below(span < frame->bytes ? span : frame->bytes);
}

void generate_oddities(struct frame *frame)
{
	if (generate_one_in(32))
		add_shim(frame);
	for (int tags = generate_one_in(32) ? 1 + generate_below(3) : 0; tags; tags--)
		generate_tag(frame, ANY_OF(0, 7, 4095));
	if (generate_one_in(16)) {
		size_t bytes = generate_below(20);

		generate_bytes(frame_insert(frame, frame->bytes, bytes), bytes);
	}
	for (int faults = generate_one_in(6) ? 1 + generate_below(3) : 0; faults; faults--) {
		uint8_t *byte = frame->data + any_offset(frame);
		uint8_t flipped = *byte ^ 1 << generate_below(8);

		*byte = ANY_OF(0, 0xff, flipped, flipped, generate_below(256));
	}
	if (generate_one_in(10)) {
		size_t bytes = any_offset(frame);

		/* A test run takes no less. */
		frame->bytes = bytes < FRAME_ETHERNET_BYTES ? FRAME_ETHERNET_BYTES : bytes;
	}
}

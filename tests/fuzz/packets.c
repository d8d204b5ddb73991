// SPDX-License-Identifier: BSD-2-Clause
/*
 * What reads a packet in user space, but for nDPI: link layers and tunnels, the offloads of
 * a packet that is sent back, and lbd's fragments.
 */
#include "fuzz.h"

#include "act/checksum.h"
#include "act/fragment.h"
#include "pipeline/offload.h"
#include "common/frames/decode.h"

#define MTU 68
#define UDP_HEADER_BYTES 8

struct pieces {
	const struct packet *packet;
	size_t payload_bytes;
};

static void take_piece(void *context, const uint8_t *frame, size_t bytes)
{
	struct pieces *pieces = context;
	const struct packet *packet = pieces->packet;

	assert(bytes - packet->l3_offset <= MTU);
	assert(checksum_add(0, frame + packet->l3_offset, packet->l4_offset - packet->l3_offset) ==
	       0xffff);
	pieces->payload_bytes += bytes - packet->l4_offset;
}

static void try_fragments(const struct vnf_packet *whole)
{
	const uint8_t *ip = whole->data + whole->l3_offset;
	struct packet packet = { .tuple.protocol = whole->ip_proto,
				 .ip_bytes = ip[2] << 8 | ip[3],
				 .l3_offset = whole->l3_offset,
				 .l4_offset = whole->l4_offset };
	struct pieces pieces = { .packet = &packet };

	if (fragment_split(whole->data, whole->bytes, &packet, MTU, take_piece, &pieces) < 0)
		assert(!pieces.payload_bytes);
	else
		assert(pieces.payload_bytes + packet.l4_offset ==
		       packet.ip_bytes + packet.l3_offset);
}

static void try_offload(const struct vnf_packet *packet)
{
	struct virtio_net_hdr offload = offload_describe(packet);
	size_t header_bytes = packet->l4_offset + UDP_HEADER_BYTES;

	if (!offload.flags)
		return;
	assert(offload.csum_start + offload.csum_offset + 2U <= packet->bytes);
	if (packet->ip_proto != IPPROTO_UDP)
		return;

	CLEANUP(free) uint8_t *headers = malloc(header_bytes);

	assert(headers);
	memcpy(headers, packet->data, header_bytes);
	offload_segment_udp(packet, headers, 1, packet->bytes - header_bytes);
}

static void try_decoder(const struct input *input, struct decoder decoder)
{
	struct decoded out;

	if (decode_frame(&decoder, input->data, input->size, 0, &out) != DECODE_FLOW)
		return;

	bool ipv4 = out.ip[0] >> 4 == 4;

	assert(out.ip >= input->data && out.ip + out.ip_bytes == input->data + input->size);
	assert(out.ip_bytes >= (ipv4 ? 20 : 40) && out.key.vlan < 4096);
	assert(!decode_is_short(&out, 65535));
	if (decoder.link != DLT_EN10MB || decoder.inner_tunnels)
		return;

	struct vnf_packet packet = { .data = input->data,
				     .bytes = input->size,
				     .l3_offset = out.ip - input->data,
				     .gso_size = 16,
				     .ip_proto = out.key.ip_proto };

	packet.l4_offset = packet.l3_offset + (ipv4 ? 4 * (out.ip[0] & 15) : 40);
	try_offload(&packet);
	if (ipv4)
		try_fragments(&packet);
}

void fuzz_one(const struct input *input)
{
	static const int links[] = { DLT_EN10MB, DLT_LINUX_SLL, DLT_LINUX_SLL2, DLT_RAW,
				     DLT_NULL,	 DLT_PPP,	DLT_C_HDLC };

	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		try_decoder(input, (struct decoder){ .link = links[i], .ignore_vlan = true });
		try_decoder(input, (struct decoder){ .link = links[i], .inner_tunnels = true });
	}
}

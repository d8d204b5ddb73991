// SPDX-License-Identifier: BSD-2-Clause
#include "act/fragment.h"

#include "act/checksum.h"

#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

/* A checksum that was left for a device to finish holds the sum of the pseudo-header alone. */
static void finish_checksum(uint8_t *payload, size_t bytes, const struct packet_tuple *tuple)
{
	size_t at = tuple->protocol == IPPROTO_TCP ? offsetof(struct tcphdr, check)
						   : offsetof(struct udphdr, check);
	uint16_t check;

	if ((tuple->protocol != IPPROTO_TCP && tuple->protocol != IPPROTO_UDP) ||
	    bytes < at + sizeof(check))
		return;
	memcpy(&check, payload + at, sizeof(check));
	if (check != checksum_pseudo_header(&tuple->src, &tuple->dst, tuple->protocol, bytes))
		return;
	check = (uint16_t)~checksum_add(0, payload, bytes) ?: 0xffff;
	memcpy(payload + at, &check, sizeof(check));
}

static void write_header(uint8_t *header, size_t header_bytes, size_t bytes, uint16_t offset_field)
{
	struct iphdr ip;

	memcpy(&ip, header, sizeof(ip));
	ip.tot_len = htons(header_bytes + bytes);
	ip.frag_off = htons(offset_field);
	ip.check = 0;
	ip.check = ~checksum_add(checksum_add(0, &ip, sizeof(ip)), header + sizeof(ip),
				 header_bytes - sizeof(ip));
	memcpy(header, &ip, sizeof(ip));
}

int fragment_split(const uint8_t *frame, size_t frame_bytes, const struct packet *packet,
		   unsigned int mtu, fragment_emit_fn *emit, void *context)
{
	size_t header_bytes = packet->l4_offset - packet->l3_offset;

	if (packet->ip_bytes <= header_bytes ||
	    packet->l3_offset + packet->ip_bytes > frame_bytes || mtu < header_bytes + 8)
		return -EINVAL;

	size_t payload_bytes = packet->ip_bytes - header_bytes, room = (mtu - header_bytes) & ~7U;
	CLEANUP(free) uint8_t *copy = malloc(frame_bytes);
	struct iphdr ip;

	if (!copy)
		return -ENOMEM;
	memcpy(copy, frame, frame_bytes);
	memcpy(&ip, frame + packet->l3_offset, sizeof(ip));
	if ((ntohs(ip.frag_off) & IP_OFFMASK) * 8 + payload_bytes > IP_MAXPACKET)
		return -EINVAL;
	if (packet->fragment == PACKET_WHOLE)
		finish_checksum(copy + packet->l4_offset, payload_bytes, &packet->tuple);
	/* Each piece's headers overwrite the end of the piece before it, which has gone by then. */
	for (size_t done = 0; done < payload_bytes; done += room) {
		size_t bytes = MIN(room, payload_bytes - done);
		uint16_t more = done + bytes < payload_bytes ? IP_MF : 0;

		memcpy(copy + done, frame, packet->l4_offset);
		write_header(copy + done + packet->l3_offset, header_bytes, bytes,
			     (ntohs(ip.frag_off) + done / 8) | more);
		emit(context, copy + done, packet->l4_offset + bytes);
	}
	return 0;
}

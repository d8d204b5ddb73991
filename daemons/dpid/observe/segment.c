// SPDX-License-Identifier: BSD-2-Clause
#include "observe/segment.h"

#include <netinet/in.h>

#include "observe/cursor.h"

#define IPV4_HEADER_BYTES 20
#define IPV6_HEADER_BYTES 40
#define TCP_HEADER_BYTES 20

/* Leaves the link's padding out. Offloading may have left the length at zero. */
static void limit(struct cursor *packet, size_t stated_bytes)
{
	if (stated_bytes)
		packet->left = MIN(packet->left, stated_bytes);
}

static bool read_ipv4(struct cursor *packet, struct segment *segment)
{
	const uint8_t *ip = packet->at;
	size_t header_bytes = 4ul * (ip[0] & 15);

	if (header_bytes < IPV4_HEADER_BYTES || (ip[6] & 0x1f) || ip[7])
		return false;
	limit(packet, ip[2] << 8 | ip[3]);
	segment->ip_proto = ip[9];
	segment->sender = ip[14] << 8 | ip[15];
	return !cursor_take(packet, header_bytes).overrun;
}

static bool read_ipv6(struct cursor *packet, struct segment *segment)
{
	const uint8_t *ip = packet->at;
	uint8_t next = ip[6];

	if (cursor_take(packet, IPV6_HEADER_BYTES).overrun)
		return false;
	limit(packet, ip[4] << 8 | ip[5]);
	while (next == IPPROTO_HOPOPTS || next == IPPROTO_ROUTING || next == IPPROTO_DSTOPTS ||
	       next == IPPROTO_FRAGMENT) {
		struct cursor header = cursor_take(packet, 8);

		if (header.overrun ||
		    (next == IPPROTO_FRAGMENT && (header.at[2] || header.at[3] & ~7)))
			return false;
		if (next != IPPROTO_FRAGMENT)
			cursor_take(packet, 8ul * header.at[1]);
		next = header.at[0];
	}
	segment->ip_proto = next;
	segment->sender = ip[22] << 8 | ip[23];
	return true;
}

static bool read_tcp(struct cursor *packet, struct segment *segment)
{
	size_t header_bytes;

	segment->seq = cursor_number(packet, 4);
	cursor_take(packet, 4);
	header_bytes = 4 * (cursor_number(packet, 1) >> 4);
	segment->tcp_flags = cursor_number(packet, 1);
	return header_bytes >= TCP_HEADER_BYTES && !cursor_take(packet, header_bytes - 14).overrun;
}

bool segment_parse(const uint8_t *ip, size_t bytes, struct segment *segment)
{
	struct cursor packet = cursor_of(ip, bytes);

	*segment = (struct segment){};
	if (bytes < IPV4_HEADER_BYTES ||
	    !(ip[0] >> 4 == 6 ? read_ipv6 : read_ipv4)(&packet, segment))
		return false;
	segment->src_port = cursor_number(&packet, 2);
	segment->dst_port = cursor_number(&packet, 2);
	/* Two bytes of the address count only where the ports are equal, so NAT does not matter. */
	if (segment->src_port != segment->dst_port)
		segment->sender = segment->src_port;
	if (segment->ip_proto == IPPROTO_TCP
		    ? !read_tcp(&packet, segment)
		    : segment->ip_proto != IPPROTO_UDP || cursor_take(&packet, 4).overrun)
		return false;
	segment->payload = packet.at;
	segment->bytes = packet.left;
	return true;
}

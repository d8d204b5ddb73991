// SPDX-License-Identifier: BSD-2-Clause
#include "dissect.h"

#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <string.h>

/* The limits that the suite states. */
#define TAGS_MAX 2
#define EXTENSIONS_MAX 6

static bool holds(const struct frame *frame, size_t offset, size_t bytes)
{
	return offset <= DISSECT_DEPTH_MAX_BYTES && offset + bytes <= frame->bytes;
}

static bool read_ipv4(const struct frame *frame, struct view *view)
{
	const uint8_t *ip = frame->data + view->l3;

	if (!holds(frame, view->l3, 20) || ip[0] < 0x45 || ip[0] > 0x4f)
		return false;
	frame_put(view->key.src + 10, 0xffff, 2);
	frame_put(view->key.dst + 10, 0xffff, 2);
	memcpy(view->key.src + 12, ip + 12, 4);
	memcpy(view->key.dst + 12, ip + 16, 4);
	view->key.ip_proto = ip[9];
	view->ttl = ip[8];
	view->l4 = view->l3 + (ip[0] - 0x40UL) * 4;
	view->end = view->l3 + frame_get(ip + 2, 2);
	view->id = frame_get(ip + 4, 2);
	view->later_fragment = frame_get(ip + 6, 2) & IP_OFFMASK;
	view->first_fragment = frame_get(ip + 6, 2) & IP_MF && !view->later_fragment;
	return true;
}

bool dissect_is_extension(uint8_t ip_proto)
{
	return ip_proto == IPPROTO_HOPOPTS || ip_proto == IPPROTO_ROUTING ||
	       ip_proto == IPPROTO_FRAGMENT || ip_proto == IPPROTO_DSTOPTS;
}

static bool read_extensions(const struct frame *frame, struct view *view)
{
	for (int count = 0; !view->later_fragment; count++) {
		const uint8_t *header = frame->data + view->l4;
		uint8_t type = view->key.ip_proto;

		if (!dissect_is_extension(type))
			break;
		if (count == EXTENSIONS_MAX || !holds(frame, view->l4, 8))
			return false;
		view->key.ip_proto = header[0];
		view->l4 += 8;
		if (type == IPPROTO_FRAGMENT) {
			view->id = frame_get(header + 4, 4);
			view->later_fragment = frame_get(header + 2, 2) >= 8;
			view->first_fragment =
				(view->first_fragment || header[3] & 1) && !view->later_fragment;
		} else {
			view->l4 += header[1] * 8UL;
		}
	}
	return view->later_fragment || view->l4 + 20 <= DISSECT_DEPTH_MAX_BYTES;
}

static bool read_ipv6(const struct frame *frame, struct view *view)
{
	const uint8_t *ip = frame->data + view->l3;

	if (!holds(frame, view->l3, 40) || ip[0] >> 4 != 6)
		return false;
	memcpy(view->key.src, ip + 8, 16);
	memcpy(view->key.dst, ip + 24, 16);
	view->key.ip_proto = ip[6];
	view->ttl = ip[7];
	view->l4 = view->l3 + 40;
	view->end = view->l4 + frame_get(ip + 4, 2);
	return !frame_is_ipv4(view->key.src) && !frame_is_ipv4(view->key.dst) &&
	       read_extensions(frame, view);
}

static bool read_transport(const struct frame *frame, bool quoted, struct view *view)
{
	uint8_t protocol = view->key.ip_proto;
	bool tcp = protocol == IPPROTO_TCP && !quoted;

	if (view->later_fragment || (!frame_checksum_offset(protocol) && protocol != IPPROTO_SCTP))
		return true;
	if (!holds(frame, view->l4, tcp ? 20 : 8))
		return false;

	const uint8_t *header = frame->data + view->l4;

	if (protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6)
		view->icmp_type = header[0];
	if (dissect_has_ports(view)) {
		view->key.src_port = frame_get(header, 2);
		view->key.dst_port = frame_get(header + 2, 2);
	}
	if (!tcp)
		return true;
	view->seq = frame_get(header + 4, 4);
	view->ack = frame_get(header + 8, 4);
	view->tcp_header_bytes = header[12] / 16 * 4UL;
	view->tcp_flags = header[13];
	return view->tcp_header_bytes >= 20;
}

enum reading dissect_ip(const struct frame *frame, size_t offset, bool ipv6, bool quoted,
			struct view *view)
{
	*view = (struct view){ .l3 = offset, .ipv6 = ipv6 };
	if (!(ipv6 ? read_ipv6 : read_ipv4)(frame, view) || !read_transport(frame, quoted, view))
		return READ_BROKEN;
	return READ_WELL;
}

bool dissect_is_tag(uint16_t ether_type)
{
	return ether_type == ETH_P_8021Q || ether_type == ETH_P_8021AD;
}

enum reading dissect_frame(const struct frame *frame, struct view *view)
{
	uint16_t type = frame_get(frame->data + 12, 2), vlan = 0;
	enum reading reading = READ_NOT_IP;
	size_t at = FRAME_ETHERNET_BYTES;
	unsigned int tags = 0;

	for (; tags < TAGS_MAX && dissect_is_tag(type); tags++, at += 4) {
		vlan = frame_get(frame->data + at, 2) % 4096;
		type = frame_get(frame->data + at + 2, 2);
	}
	*view = (struct view){ .l3 = at };
	if (at > frame->bytes || !type)
		return READ_BROKEN;
	if (type == ETH_P_IP || type == ETH_P_IPV6)
		reading = dissect_ip(frame, at, type == ETH_P_IPV6, false, view);
	view->key.vlan = vlan;
	view->ether_type = type;
	view->tags = tags;
	return reading;
}

bool dissect_has_ports(const struct view *view)
{
	return !view->later_fragment &&
	       (view->key.ip_proto == IPPROTO_TCP || view->key.ip_proto == IPPROTO_UDP);
}

bool dissect_is_sound(const struct frame *frame, const struct view *view)
{
	size_t check_at = frame_checksum_offset(view->key.ip_proto);

	if (view->end > frame->bytes || view->end < view->l4 + check_at + 2 ||
	    view->first_fragment || view->later_fragment)
		return false;
	if (!view->ipv6 && frame_sum(0, frame->data + view->l3, view->l4 - view->l3) != 0xffff)
		return false;

	const uint8_t *transport = frame->data + view->l4;
	size_t bytes = view->end - view->l4;

	if (view->key.ip_proto == IPPROTO_UDP && !frame_get(transport + check_at, 2))
		return !view->ipv6;
	return !check_at ||
	       frame_sum(frame_pseudo_sum(&view->key, bytes), transport, bytes) == 0xffff;
}

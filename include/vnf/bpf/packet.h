/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A parsed packet, as parse.h yields it. For eBPF programs and user space alike. */
#pragma once

#include <stdbool.h>
#include <linux/types.h>

#define PACKET_INLINE static inline __attribute__((always_inline, unused))

/* IPv4 addresses are held as ::ffff:a.b.c.d. */
union packet_address {
	__be32 words[4];
	__u64 halves[2];
};

/* Has no hidden padding, so that it can be a map's key. */
struct packet_tuple {
	union packet_address src, dst;
	__be16 src_port, dst_port; /* 0 unless TCP, UDP or SCTP, and in later fragments */
	__u8 protocol;
	__u8 ipv6;
	__u16 vlan; /* the innermost id, or 0 */
};

enum packet_fragment {
	PACKET_WHOLE,
	PACKET_FIRST_FRAGMENT,
	PACKET_LATER_FRAGMENT,
};

enum packet_tcp_flag {
	PACKET_FIN = 0x01,
	PACKET_SYN = 0x02,
	PACKET_RST = 0x04,
	PACKET_ACK = 0x10,
};

struct packet {
	struct packet_tuple tuple;
	__u32 ip_bytes; /* as the IP header states it, that header included */
	__be32 fragment_id;
	__u32 tcp_seq, tcp_ack; /* host byte order */
	__u16 l3_offset, l4_offset;
	__u8 fragment; /* enum packet_fragment */
	__u8 ttl;
	__u8 dont_fragment; /* always, for IPv6 */
	__u8 tcp_flags;
	__u8 tcp_header_bytes;
	__u8 icmp_type;
};

#ifndef __cplusplus
_Static_assert(sizeof(struct packet_tuple) == 40, "a tuple has no padding");
#endif

PACKET_INLINE bool packet_same_address(const union packet_address *a, const union packet_address *b)
{
	return a->halves[1] == b->halves[1] && a->halves[0] == b->halves[0];
}

/* Of one of the tuple's addresses. */
PACKET_INLINE bool packet_is_unicast(const struct packet_tuple *tuple,
				     const union packet_address *address)
{
	const __u8 *bytes = (const __u8 *)address;

	if (tuple->ipv6)
		return bytes[0] != 0xff && (address->halves[0] || address->halves[1]);
	return address->words[3] && bytes[12] < 224;
}

PACKET_INLINE void packet_reverse(struct packet_tuple *tuple)
{
	union packet_address address = tuple->src;
	__be16 port = tuple->src_port;

	tuple->src = tuple->dst;
	tuple->dst = address;
	tuple->src_port = tuple->dst_port;
	tuple->dst_port = port;
}

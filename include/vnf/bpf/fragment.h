/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Gives later fragments the ports that only their datagram's first fragment has. This header
 * defines the map fragment_datagrams, which user space need not touch.
 *
 * `place`, below 64, keeps apart the hooks between which a datagram's ports may change.
 */
#pragma once

#include <vnf/bpf/parse.h>

#define FRAGMENT_DATAGRAMS 16384
#define FRAGMENT_LIFETIME_NS (2000 * 1000000ull)
#define FRAGMENT_WAIT_NS (250 * 1000000ull)
#define FRAGMENT_AWAITED 64

struct fragment_datagram {
	__u64 since_ns;
	__be16 src_port, dst_port;
	__u32 protocol;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, FRAGMENT_DATAGRAMS);
	__type(key, struct packet_tuple);
	__type(value, struct fragment_datagram);
} fragment_datagrams SEC(".maps");

/* A later IPv6 fragment names the header that follows in the first, which may be an extension. */
PARSE_INLINE struct packet_tuple fragment_key(const struct packet *packet, __u8 place)
{
	struct packet_tuple key = packet->tuple;

	key.src_port = packet->fragment_id >> 16;
	key.dst_port = packet->fragment_id;
	key.protocol = key.ipv6 ? 0 : key.protocol;
	key.ipv6 |= place << 1;
	return key;
}

PARSE_INLINE const struct fragment_datagram *fragment_find(const struct packet *packet, __u8 place)
{
	struct packet_tuple key = fragment_key(packet, place);
	const struct fragment_datagram *datagram = bpf_map_lookup_elem(&fragment_datagrams, &key);

	return datagram && datagram->since_ns + FRAGMENT_LIFETIME_NS > bpf_ktime_get_ns() ? datagram
											  : NULL;
}

/* Call this for a first fragment, once it is settled what becomes of it. */
PARSE_INLINE long fragment_remember(const struct packet *packet, __u8 place)
{
	struct packet_tuple key = fragment_key(packet, place);
	struct fragment_datagram datagram = { bpf_ktime_get_ns(), packet->tuple.src_port,
					      packet->tuple.dst_port, packet->tuple.protocol };

	return bpf_map_update_elem(&fragment_datagrams, &key, &datagram, BPF_ANY);
}

/* Completes the tuple of a later fragment. Returns false if the first has not come. */
PARSE_INLINE bool fragment_recall(struct packet *packet, __u8 place)
{
	const struct fragment_datagram *datagram = fragment_find(packet, place);

	if (!datagram)
		return false;
	packet->tuple.src_port = datagram->src_port;
	packet->tuple.dst_port = datagram->dst_port;
	packet->tuple.protocol = datagram->protocol;
	return true;
}

/* Whether the first may yet come. If so, hand this one up, for vnf_listener_defer() to hold. */
PARSE_INLINE bool fragment_await(const struct packet *packet, __u8 place)
{
	const struct fragment_datagram *wait = fragment_find(packet, place | FRAGMENT_AWAITED);

	return wait ? wait->since_ns + FRAGMENT_WAIT_NS > bpf_ktime_get_ns()
		    : fragment_remember(packet, place | FRAGMENT_AWAITED) == 0;
}

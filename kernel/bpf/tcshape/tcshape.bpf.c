// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Finds a packet's class, puts it through that class's gate, and tags it in skb->priority, from
 * which HTB takes the class with no filter of its own.
 */
#include "bpf/tcshape/gate.h"

#include <linux/pkt_cls.h>

#define DATAGRAMS_MAX 8192
#define DATAGRAM_IDLE_NS 2000000000

#define ND_FIRST_TYPE 133 /* router solicitation */
#define ND_LAST_TYPE 137  /* redirect */
#define ND_HOP_LIMIT 255

const volatile bool has_ethernet = true;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct shape_settings);
} settings SEC(".maps");

/* tcshape sets the sizes of these four. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct shape_class);
} classes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct shape_gate);
} gates SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct shape_key);
	__type(value, __u32);
} exact SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct shape_key);
	__type(value, __u32);
} prefixes SEC(".maps");

struct datagram_key {
	union packet_address src, dst;
	__be32 id;
	__u16 protocol;
	__u16 direction;
};

struct datagram {
	__u64 seen_ns;
	__u32 bytes;
	bool admitted;
	bool has_first;
};

/* The verdict on each datagram whose fragments are passing. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, DATAGRAMS_MAX);
	__type(key, struct datagram_key);
	__type(value, struct datagram);
} datagrams SEC(".maps");

/* A packet waits in one class. A marked packet of a limited peer must pass both their gates. */
struct way {
	__u32 class_id;
	struct gate own, other;
};

GATE_INLINE __u32 class_of_peer(const struct packet *packet, enum shape_direction direction)
{
	const union packet_address *peer =
		direction == SHAPE_INGRESS ? &packet->tuple.src : &packet->tuple.dst;
	struct shape_key key = { SHAPE_KIND_BITS + 32, SHAPE_IPV4, { peer->words[3] } };

	if (packet->tuple.ipv6) {
		key.bits = SHAPE_KIND_BITS + 128;
		key.kind = SHAPE_IPV6;
		__builtin_memcpy(key.value, peer->words, sizeof(key.value));
	}

	const __u32 *id = bpf_map_lookup_elem(&exact, &key) ?: bpf_map_lookup_elem(&prefixes, &key);

	return id ? *id : 0;
}

GATE_INLINE __u32 class_of_mark(__u32 mark)
{
	const __u32 zero = 0;
	const struct shape_settings *set = mark ? bpf_map_lookup_elem(&settings, &zero) : NULL;

	if (!set || !set->mark_mask)
		return 0;

	const struct shape_key key = { SHAPE_KIND_BITS + 32,
				       SHAPE_MARK,
				       { mark & set->mark_mask } };
	const __u32 *id = bpf_map_lookup_elem(&exact, &key);

	return id ? *id : 0;
}

/* Its state is NULL if the class has no limit in this direction. */
GATE_INLINE struct gate gate_of(__u32 id, enum shape_direction direction)
{
	const __u32 index = id * SHAPE_DIRECTIONS + direction;
	const struct shape_class *class = id ? bpf_map_lookup_elem(&classes, &id) : NULL;

	if (!class || !class->limit[direction].cost)
		return (struct gate){ 0 };
	return (struct gate){ &class->limit[direction], bpf_map_lookup_elem(&gates, &index) };
}

GATE_INLINE struct way find_way(__u32 peer, __u32 mark, enum shape_direction direction)
{
	if (!peer && !mark)
		peer = SHAPE_CLASS_UNLISTED;

	struct gate by_peer = gate_of(peer, direction);
	struct gate by_mark = gate_of(mark == peer ? 0 : mark, direction);

	/* The slower of the two does the pacing. */
	if (by_mark.state && (!by_peer.state || by_mark.limit->cost > by_peer.limit->cost))
		return (struct way){ mark, by_mark, by_peer };
	return (struct way){ peer, by_peer, by_mark };
}

GATE_INLINE bool is_neighbour_discovery(const struct packet *packet)
{
	return packet->tuple.ipv6 && packet->tuple.protocol == IPPROTO_ICMPV6 &&
	       packet->icmp_type >= ND_FIRST_TYPE && packet->icmp_type <= ND_LAST_TYPE &&
	       packet->ttl == ND_HOP_LIMIT && packet->fragment == PACKET_WHOLE;
}

/* Counts as HTB will. A global function, so that the verifier checks it only once. */
__noinline int weigh(struct __sk_buff *skb, const struct packet *packet, struct gate_packet *out)
{
	if (!packet || !out)
		return 0;
	out->now_ns = bpf_ktime_get_ns();
	out->bytes = skb->len;
	out->segments = 1;
	out->is_tcp = packet->tuple.protocol == IPPROTO_TCP;
	if (skb->gso_size) {
		__u32 headers = packet->l4_offset +
				(out->is_tcp ? packet->tcp_header_bytes : sizeof(struct udphdr));

		/* At ingress, older kernels have yet to add the segments' headers to wire_len. */
		if (out->bytes > headers)
			out->segments = skb->gso_segs
						?: (out->bytes - headers + skb->gso_size - 1) /
							   skb->gso_size;
		out->bytes += (out->segments - 1) * headers;
		if (skb->wire_len > out->bytes)
			out->bytes = skb->wire_len;
	}
	if (is_neighbour_discovery(packet))
		out->claim = GATE_ESSENTIAL;
	else if (out->bytes <= GATE_SMALL_BYTES && packet->fragment == PACKET_WHOLE)
		out->claim = GATE_SMALL;
	else
		out->claim = GATE_ORDINARY;
	return 0;
}

GATE_INLINE bool pass_gates(const struct way *way, const struct gate_packet *weight)
{
	if (!gate_is_open(way->own, weight) ||
	    (way->other.state && !gate_is_open(way->other, weight)))
		return false;
	gate_charge(way->own, weight);
	if (way->other.state)
		gate_charge(way->other, weight);
	return true;
}

/* Ids come round again: a datagram has one first fragment, a bounded size, and no long pause. */
GATE_INLINE bool continues(const struct datagram *datagram, bool first,
			   const struct gate_packet *weight)
{
	return !(first && datagram->has_first) && datagram->bytes < GATE_DATAGRAM_BYTES &&
	       (__s64)(weight->now_ns - datagram->seen_ns) < DATAGRAM_IDLE_NS;
}

/* The fragment that comes first, whichever it is, decides for the whole datagram. */
GATE_INLINE bool pass_fragment(const struct way *way, const struct packet *packet,
			       struct gate_packet *weight, enum shape_direction direction)
{
	const struct datagram_key key = {
		.src = packet->tuple.src,
		.dst = packet->tuple.dst,
		.id = packet->fragment_id,
		/* In IPv6 it is no part of a datagram's identity, and may differ among fragments.
		 */
		.protocol = packet->tuple.ipv6 ? 0 : packet->tuple.protocol,
		.direction = direction,
	};
	struct datagram *known = bpf_map_lookup_elem(&datagrams, &key);
	bool first = packet->fragment == PACKET_FIRST_FRAGMENT;

	if (known && continues(known, first, weight)) {
		weight->claim = GATE_ESSENTIAL;
		known->seen_ns = weight->now_ns;
		known->bytes += weight->bytes;
		known->has_first |= first;
		known->admitted = known->admitted && pass_gates(way, weight);
		return known->admitted;
	}

	struct datagram datagram;

	__builtin_memset(&datagram, 0, sizeof(datagram));
	datagram.seen_ns = weight->now_ns;
	datagram.bytes = weight->bytes;
	datagram.has_first = first;
	datagram.admitted = pass_gates(way, weight);
	bpf_map_update_elem(&datagrams, &key, &datagram, BPF_ANY);
	return datagram.admitted;
}

GATE_INLINE int shape(struct __sk_buff *skb, enum shape_direction direction)
{
	struct gate_packet weight = { 0 };
	struct packet packet;

	/* A tag from another interface would name some other peer's class here. */
	if (suite_is_shaped(skb->priority))
		skb->priority = 0;
	/* Whatever is wrong past the IP header, the packet is still its sender's. ARP is nobody's.
	 */
	__builtin_memset(&packet, 0, sizeof(packet));
	parse_skb(skb, has_ethernet, &packet);
	if (!packet.l4_offset)
		return TC_ACT_UNSPEC;

	struct way way =
		find_way(class_of_peer(&packet, direction), class_of_mark(skb->mark), direction);

	if (!way.own.state)
		return TC_ACT_UNSPEC;
	weigh(skb, &packet, &weight);
	if (packet.fragment == PACKET_WHOLE ? !pass_gates(&way, &weight)
					    : !pass_fragment(&way, &packet, &weight, direction)) {
		gate_count_drop(way.own, &weight);
		return TC_ACT_SHOT;
	}
	/* Neighbour discovery is charged, but must not wait behind the traffic that depends on it.
	 */
	if (!is_neighbour_discovery(&packet))
		skb->priority = SHAPE_MAJOR << 16 | way.class_id;
	return TC_ACT_UNSPEC;
}

SEC("tc")
int tcshape_ingress(struct __sk_buff *skb)
{
	return shape(skb, SHAPE_INGRESS);
}

SEC("tc")
int tcshape_egress(struct __sk_buff *skb)
{
	return shape(skb, SHAPE_EGRESS);
}

/*
 * A plain classifier, for which -1 is a match, in front of a mirred action. Linux 6.1's IFB drops
 * what bpf_redirect() sends it.
 */
SEC("tc")
int tcshape_to_ifb(struct __sk_buff *skb)
{
	return suite_is_shaped(skb->priority) ? -1 : 0;
}

/*
 * A plain classifier on the root HTB, which runs for a tag that is no class of the root's. Returns
 * the root's class for the shard, and leaves the shard's own class in skb->priority.
 */
SEC("tc")
int tcshape_shard(struct __sk_buff *skb)
{
	__u32 id = skb->priority & 0xffff;
	__u32 shard = SHAPE_SHARD_BASE + id / SHAPE_SHARD_CLASSES;

	if (!suite_is_shaped(skb->priority) || id < SHAPE_SHARD_CLASSES)
		return 0;
	skb->priority = shard << 16 | id;
	return SHAPE_MAJOR << 16 | shard;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";

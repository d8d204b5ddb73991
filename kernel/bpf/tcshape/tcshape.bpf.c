// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Finds a packet's classes, and works out when it may leave. One that is due goes on untouched, and
 * any other waits in the wheel. A full queue would cut the tail off every fragmented datagram, so
 * the decision is made once for each datagram, and the wheel never drops.
 */
#include "bpf/tcshape/flow.h"

#include <vnf/bpf/upcall_record.h>

#define LOOPBACK_IFINDEX 1

#define DATAGRAMS_MAX 8192
#define DATAGRAM_IDLE_NS 2000000000

#define ND_FIRST_TYPE 133 /* router solicitation */
#define ND_LAST_TYPE 137  /* redirect */
#define ND_HOP_LIMIT 255

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct shape_settings);
} settings SEC(".maps");

/* tcshape sets the sizes of these three. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct shape_carried);
} carried SEC(".maps");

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
	__u64 flow_hash;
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

SHAPE_INLINE __u32 class_of_peer(const struct packet *packet, enum shape_direction direction)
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

/* With a `peer`, that peer's own class for the mark. */
SHAPE_INLINE __u32 class_of_mark(__u32 mark, __u32 peer)
{
	const struct shape_key key = { SHAPE_KIND_BITS + 32,
				       peer ? SHAPE_PEER_MARK : SHAPE_MARK,
				       { mark, peer } };
	const __u32 *id = bpf_map_lookup_elem(&exact, &key);

	return id ? *id : 0;
}

SHAPE_INLINE __u32 if_limited(__u32 id, const struct job *job)
{
	return gate_of(id, job->direction).state ? id : 0;
}

/* Fills in the job's heads. Returns whether the packet has any limit. */
SHAPE_SHARED int classify(struct __sk_buff *skb, struct job *job)
{
	if (!job)
		return false;

	const __u32 zero = 0;
	const struct shape_settings *set = skb->mark ? bpf_map_lookup_elem(&settings, &zero) : NULL;
	__u32 mark = set ? skb->mark & set->mark_mask : 0, *heads = job->heads;
	__u32 peer = class_of_peer(&job->packet, job->direction);
	__u32 by_mark = mark ? class_of_mark(mark, 0) : 0;

	heads[0] = if_limited(peer || by_mark ? peer : SHAPE_CLASS_UNLISTED, job);
	if (!mark)
		return heads[0] != 0;
	heads[1] = peer ? if_limited(class_of_mark(mark, peer), job) : 0;
	heads[2] = by_mark == peer ? 0 : if_limited(by_mark, job);
	for (int head = 1; head < JOB_HEADS; head++) {
		if (!heads[0]) {
			heads[0] = heads[head];
			heads[head] = 0;
		}
	}
	return heads[0] != 0;
}

SHAPE_INLINE bool is_neighbour_discovery(const struct packet *packet)
{
	return packet->tuple.ipv6 && packet->tuple.protocol == IPPROTO_ICMPV6 &&
	       packet->icmp_type >= ND_FIRST_TYPE && packet->icmp_type <= ND_LAST_TYPE &&
	       packet->ttl == ND_HOP_LIMIT && packet->fragment == PACKET_WHOLE;
}

SHAPE_SHARED int measure(struct __sk_buff *skb, struct job *job)
{
	if (!job)
		return 0;

	const struct packet *packet = &job->packet;

	job->now_ns = shape_now_ns();
	job->bytes = skb->len;
	job->segments = 1;
	job->essential = job->urgent = is_neighbour_discovery(packet);
	if (!skb->gso_size)
		return 0;

	__u32 headers = packet->l4_offset + (packet->tcp_header_bytes ?: sizeof(struct udphdr));

	/* At ingress, older kernels have yet to add the segments' headers to wire_len. */
	if (job->bytes > headers)
		job->segments =
			skb->gso_segs ?: (job->bytes - headers + skb->gso_size - 1) / skb->gso_size;
	job->bytes = greater(job->bytes + (job->segments - 1) * headers, skb->wire_len);
	return 0;
}

SHAPE_SHARED int judge(struct __sk_buff *skb, struct job *job)
{
	if (!job)
		return VERDICT_DROP;

	int verdict;

	job->calm = true;
	for (int head = 0; head < JOB_HEADS; head++)
		if (job->heads[head])
			gate_weigh(job, job->heads[head]);
	if (job->calm &&
	    (job->segments == 1 || gate_time_ns(job->class_cost, job->bytes) <= GATE_SPLIT_NS)) {
		job->start_ns = job->now_ns - GATE_BUCKET_NS;
		gates_check(job);
		verdict = job->overrun ? VERDICT_DROP : VERDICT_PASS;
	} else {
		job->flow_hash = job->flow_hash ?: flow_hash(&job->packet.tuple);
		job->splittable = job->splittable && detour_is_safe(skb);
		verdict = flow_pass(skb, job);
	}
	if (verdict == VERDICT_PASS)
		gates_charge(job);
	return verdict;
}

/* Ids come round again: a datagram has one first fragment, a bounded size, and no long pause. */
SHAPE_INLINE bool continues(const struct datagram *datagram, bool first, const struct job *job)
{
	return !(first && datagram->has_first) && datagram->bytes < DATAGRAM_BYTES &&
	       (__s64)(job->now_ns - datagram->seen_ns) < DATAGRAM_IDLE_NS;
}

/* The fragment that comes first, whichever it is, decides for the whole datagram. */
SHAPE_INLINE int judge_fragment(struct __sk_buff *skb, struct job *job)
{
	const struct packet *packet = &job->packet;
	const struct datagram_key key = {
		.src = packet->tuple.src,
		.dst = packet->tuple.dst,
		.id = packet->fragment_id,
		/* In IPv6 it is no part of a datagram's identity, and may differ among fragments.
		 */
		.protocol = packet->tuple.ipv6 ? 0 : packet->tuple.protocol,
		.direction = job->direction,
	};
	struct datagram *known = bpf_map_lookup_elem(&datagrams, &key);
	bool first = packet->fragment == PACKET_FIRST_FRAGMENT;

	job->splittable = false;
	if (known && continues(known, first, job)) {
		job->essential = true;
		job->flow_hash = known->flow_hash;
		known->seen_ns = job->now_ns;
		known->bytes += job->bytes;
		known->has_first |= first;
		known->admitted = known->admitted && judge(skb, job) == VERDICT_PASS;
		return known->admitted ? VERDICT_PASS : VERDICT_DROP;
	}

	struct datagram datagram;

	__builtin_memset(&datagram, 0, sizeof(datagram));
	datagram.seen_ns = job->now_ns;
	datagram.flow_hash = job->flow_hash = flow_hash(&packet->tuple);
	datagram.bytes = job->bytes;
	datagram.has_first = first;
	datagram.admitted = judge(skb, job) == VERDICT_PASS;
	bpf_map_update_elem(&datagrams, &key, &datagram, BPF_ANY);
	return datagram.admitted ? VERDICT_PASS : VERDICT_DROP;
}

/* lbd hands a packet back in this way once the firewall has judged it. */
SHAPE_INLINE bool is_back_from_firewall(const struct __sk_buff *skb)
{
	return skb->cb[UPCALL_CB_MAGIC] == UPCALL_MAGIC &&
	       skb->cb[UPCALL_CB_IFINDEX] == skb->ifindex &&
	       skb->cb[UPCALL_CB_TAP] == LOOPBACK_IFINDEX;
}

SHAPE_INLINE int shape(struct __sk_buff *skb, enum shape_direction direction)
{
	struct job job;

	__builtin_memset(&job, 0, sizeof(job));
	job.direction = direction;
	job.splittable = !suite_is_detoured(skb);
	if (job.splittable ? is_back_from_firewall(skb) : !(detour_end(skb) & DETOUR_SPLIT))
		return TC_ACT_UNSPEC;
	if (parse_skb(skb, has_ethernet, &job.packet) == PARSE_NOT_IP && has_ethernet) {
		frame_unwrap(skb, &job.packet);
		/* Not every kernel can split these. */
		job.splittable = false;
	}
	/* Whatever is wrong past the IP header, the packet is still its sender's. ARP is nobody's.
	 */
	if (!job.packet.l4_offset || !classify(skb, &job))
		return TC_ACT_UNSPEC;
	measure(skb, &job);

	int verdict = job.packet.fragment ? judge_fragment(skb, &job) : judge(skb, &job);

	if (verdict == VERDICT_SPLIT)
		return detour_to_split(skb, direction);
	if (verdict == VERDICT_DROP || job.marked)
		gates_count(&job, verdict == VERDICT_DROP);
	if (verdict == VERDICT_DROP)
		return TC_ACT_SHOT;
	return job.release_ns ? wheel_hold(skb, &job) : TC_ACT_UNSPEC;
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
 * A plain classifier, for which -1 is a match, in front of a mirred action to the IFB. It must
 * match what returns from there too: that clears the IFB's order to skip the next hooks.
 */
SEC("tc")
int tcshape_wait(struct __sk_buff *skb)
{
	if (!suite_is_detoured(skb))
		return 0;
	if (skb->cb[DETOUR_FLAGS] & DETOUR_PLUG && !detour_cut_plug(skb))
		return 0;
	return -1;
}

/* At the ingress of both ends of the veth pair. */
SEC("tc")
int tcshape_return(struct __sk_buff *skb)
{
	__u32 flags = skb->cb[DETOUR_FLAGS];

	if (!suite_is_detoured(skb) || flags & DETOUR_PLUG || !detour_unpad(skb))
		return TC_ACT_SHOT;
	return bpf_redirect(own_ifindex, flags & DETOUR_EGRESS ? 0 : BPF_F_INGRESS);
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The next hop of a packet. The answers of bpf_fib_lookup() are kept for a moment on each CPU,
 * which makes a known flow cheaper to forward than plain routing is.
 */
#pragma once

#include "bpf/lb/job.h"
#include "bpf/lb/flow.h"

#include <linux/errno.h>

#define LB_HOP_BITS 10
#define LB_HOP_LIFETIME LB_TICKS(50000000)
#define LB_NEIGHBOUR_BITS 12
#define LB_NEIGHBOUR_PERIOD LB_SECONDS(1)

#define LB_AF_INET 2
#define LB_AF_INET6 10

/* Only the first job of each CPU uses these, so that no program reads one half written. */
LB_MAP(lb_hops, BPF_MAP_TYPE_PERCPU_ARRAY, 0, __u32, struct lb_hop, 1 << LB_HOP_BITS);
/* When each neighbour is next due to see a packet. */
LB_MAP(lb_neighbours, BPF_MAP_TYPE_ARRAY, 0, __u32, __u64, 1 << LB_NEIGHBOUR_BITS);

enum lb_route_result {
	LB_ROUTE_READY,
	LB_ROUTE_BY_NEIGHBOUR, /* let the kernel resolve the address, or check it again */
	LB_ROUTE_TOO_BIG,
	LB_ROUTE_BY_KERNEL, /* the helper cannot tell, as for an `encap` route */
	LB_ROUTE_NONE,
};

LB_INLINE __u32 lb_spread(__u32 a, __u32 b, __u32 bits)
{
	return (((__u64)a << 32 | b) * 0x9e3779b97f4a7c15ULL) >> (64 - bits);
}

/*
 * The kernel notices that a neighbour's address has gone stale only when a packet is sent through
 * its entry, so one packet a second takes that way. XDP cannot, and leaves the packet to tc.
 */
LB_INLINE bool lb_neighbour_is_due(const struct bpf_fib_lookup *fib, bool peeks, __u64 now)
{
	__u32 address = fib->family == LB_AF_INET ? fib->ipv4_dst : fib->ipv6_dst[3];
	__u32 key = lb_spread(address, fib->ifindex, LB_NEIGHBOUR_BITS);
	__u64 *due = bpf_map_lookup_elem(&lb_neighbours, &key);
	/* The low bits tell apart the neighbours that share a place. */
	__u64 mark = lb_spread(fib->ifindex, address, 16);

	if (!due || (*due >> 16 > now && (__u16)*due == mark))
		return false;
	if (!peeks)
		*due = (now + LB_NEIGHBOUR_PERIOD) << 16 | mark;
	return true;
}

LB_INLINE void lb_fib_ask(struct bpf_fib_lookup *fib, bool ipv6, const union packet_address *src,
			  const union packet_address *dst)
{
	if (ipv6) {
		fib->family = LB_AF_INET6;
		__builtin_memcpy(fib->ipv6_src, src->words, sizeof(fib->ipv6_src));
		__builtin_memcpy(fib->ipv6_dst, dst->words, sizeof(fib->ipv6_dst));
	} else {
		fib->family = LB_AF_INET;
		fib->ipv4_src = src->words[3];
		fib->ipv4_dst = dst->words[3];
	}
}

/*
 * The helper refuses to look for an interface that does not forward. So lbd keeps one that does,
 * and that no packet comes by (act/fib_device.h). It also stands for the VRF, and meets no
 * routing rule that names the interface of a forwarded packet.
 */
LB_INLINE long lb_fib_lookup(void *ctx, struct bpf_fib_lookup *fib)
{
	const struct lb_state *state = lb_state_at(LB_TABLES, 0);

	if (!state)
		return -ENOENT;

	__u32 arrival = fib->ifindex;

	if (state->fib_ifindex || state->vrf_ifindex) {
		fib->ifindex = state->fib_ifindex;

		long result = bpf_fib_lookup(ctx, fib, sizeof(*fib), 0);

		if (state->vrf_ifindex ||
		    (result != BPF_FIB_LKUP_RET_FWD_DISABLED && result != -ENODEV))
			return result;
	}
	fib->ifindex = arrival;
	return bpf_fib_lookup(ctx, fib, sizeof(*fib), 0);
}

/* Has the lookup take the ports of `tuple` into account, or none if that is NULL. */
LB_INLINE void lb_hop_set_ports(struct lb_hop *hop, const struct packet_tuple *tuple)
{
	hop->src_port = tuple ? tuple->src_port : 0;
	hop->dst_port = tuple ? tuple->dst_port : 0;
	hop->protocol = tuple ? tuple->protocol : 0;
}

/* It only `peeks` if the packet will not go by the neighbour, whatever the result. */
LB_INLINE enum lb_route_result lb_route_lookup(void *ctx, bool peeks, struct lb_job *job)
{
	struct lb_hop *hop = &job->hop;
	struct bpf_fib_lookup fib = {
		.ifindex = hop->from_ifindex,
		.l4_protocol = hop->protocol,
		.sport = hop->src_port,
		.dport = hop->dst_port,
		.tot_len = hop->size_bytes < 0xffff ? hop->size_bytes : 0xffff,
	};

	lb_fib_ask(&fib, lb_is_ipv6(&hop->dst), &hop->src, &hop->dst);

	long result = lb_fib_lookup(ctx, &fib);

	job->mtu = fib.mtu_result;
	if (result == BPF_FIB_LKUP_RET_FRAG_NEEDED)
		return LB_ROUTE_TOO_BIG;
	if (result == BPF_FIB_LKUP_RET_UNSUPP_LWT || result == BPF_FIB_LKUP_RET_FWD_DISABLED ||
	    result == -ENODEV)
		return LB_ROUTE_BY_KERNEL;
	if (result != BPF_FIB_LKUP_RET_SUCCESS && result != BPF_FIB_LKUP_RET_NO_NEIGH)
		return LB_ROUTE_NONE;
	hop->ifindex = fib.ifindex;
	__builtin_memcpy(&hop->macs[0], fib.dmac, ETH_ALEN);
	__builtin_memcpy(&hop->macs[3], fib.smac, ETH_ALEN);
	if (result == BPF_FIB_LKUP_RET_SUCCESS && !lb_neighbour_is_due(&fib, peeks, job->now))
		return LB_ROUTE_READY;
	job->neighbour.nh_family = fib.family;
	__builtin_memcpy(job->neighbour.ipv6_nh, fib.ipv6_dst, sizeof(fib.ipv6_dst));
	return LB_ROUTE_BY_NEIGHBOUR;
}

LB_SHARED int lb_route_lookup_skb(struct __sk_buff *skb, struct lb_job *job, int peeks)
{
	return job ? lb_route_lookup(skb, peeks, job) : LB_ROUTE_NONE;
}

LB_SHARED int lb_route_lookup_xdp(struct xdp_md *xdp, struct lb_job *job)
{
	return job ? lb_route_lookup(xdp, true, job) : LB_ROUTE_NONE;
}

/* Where a hop is kept. */
LB_INLINE struct lb_hop *lb_hop_place(const union packet_address *src,
				      const union packet_address *dst, __u32 from_ifindex,
				      __be16 src_port, __be16 dst_port)
{
	__u32 key = lb_spread(src->words[3] + from_ifindex + src_port, dst->words[3] + dst_port,
			      LB_HOP_BITS);

	return bpf_map_lookup_elem(&lb_hops, &key);
}

/* Whether a kept hop will do, but for its ports. */
LB_INLINE bool lb_hop_serves(const struct lb_hop *known, const union packet_address *src,
			     const union packet_address *dst, __u32 from_ifindex, __u32 size_bytes,
			     __u64 now)
{
	return packet_same_address(&known->dst, dst) && packet_same_address(&known->src, src) &&
	       known->until > now && known->size_bytes >= size_bytes &&
	       known->from_ifindex == from_ifindex;
}

/* Completes job->hop, and keeps it in `known`, unless that is NULL. */
LB_INLINE enum lb_route_result lb_route_learn(void *ctx, bool xdp, bool peeks, struct lb_job *job,
					      struct lb_hop *known)
{
	enum lb_route_result result =
		xdp ? lb_route_lookup_xdp(ctx, job) : lb_route_lookup_skb(ctx, job, peeks);

	if (known && result == LB_ROUTE_READY) {
		job->hop.until = job->now + LB_HOP_LIFETIME;
		*known = job->hop;
	}
	return result;
}

/* Completes job->hop. */
LB_INLINE enum lb_route_result lb_route_find(void *ctx, bool xdp, bool peeks, struct lb_job *job)
{
	struct lb_hop *hop = &job->hop;
	struct lb_hop *known = job->number ? NULL
					   : lb_hop_place(&hop->src, &hop->dst, hop->from_ifindex,
							  hop->src_port, hop->dst_port);

	if (!known ||
	    !lb_hop_serves(known, &hop->src, &hop->dst, hop->from_ifindex, hop->size_bytes,
			   job->now) ||
	    known->src_port != hop->src_port || known->dst_port != hop->dst_port ||
	    known->protocol != hop->protocol)
		return lb_route_learn(ctx, xdp, peeks, job, known);
	hop->ifindex = known->ifindex;
	__builtin_memcpy(hop->macs, known->macs, sizeof(hop->macs));
	return LB_ROUTE_READY;
}

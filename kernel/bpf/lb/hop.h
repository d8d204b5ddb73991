/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The next hop of a packet. The answers of bpf_fib_lookup() are kept for a moment on each CPU,
 * which makes a known flow cheaper to forward than plain routing is.
 */
#pragma once

#include "bpf/lb/maps.h"
#include "bpf/lb/flow.h"

#define LB_HOP_BITS 10
#define LB_HOP_LIFETIME LB_TICKS(50000000)
#define LB_NEIGHBOUR_BITS 12
#define LB_NEIGHBOUR_PERIOD LB_SECONDS(1)

#define LB_AF_INET 2
#define LB_AF_INET6 10

struct lb_hop {
	union packet_address src, dst;
	__u64 until;
	__u32 from_ifindex, ifindex;
	__u16 macs[6];	  /* destination, then source */
	__u16 size_bytes; /* known to fit */
};

LB_MAP(lb_hops, BPF_MAP_TYPE_PERCPU_ARRAY, 0, __u32, struct lb_hop, 1 << LB_HOP_BITS);
/* When each neighbour is next due to see a packet. */
LB_MAP(lb_neighbours, BPF_MAP_TYPE_ARRAY, 0, __u32, __u64, 1 << LB_NEIGHBOUR_BITS);

struct lb_route {
	/* The question: all but `ifindex` and `macs`, which are the answer. */
	struct lb_hop hop;
	bool ipv6;
	__u16 mtu;			  /* with LB_ROUTE_TOO_BIG */
	struct bpf_redir_neigh neighbour; /* with LB_ROUTE_BY_NEIGHBOUR */
};

enum lb_route_result {
	LB_ROUTE_READY,
	LB_ROUTE_BY_NEIGHBOUR, /* let the kernel resolve the address, or check it again */
	LB_ROUTE_TOO_BIG,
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
LB_INLINE bool lb_neighbour_is_due(const struct bpf_fib_lookup *fib, bool xdp, __u64 now)
{
	__u32 address = fib->family == LB_AF_INET ? fib->ipv4_dst : fib->ipv6_dst[3];
	__u32 key = lb_spread(address, fib->ifindex, LB_NEIGHBOUR_BITS);
	__u64 *due = bpf_map_lookup_elem(&lb_neighbours, &key);
	/* The low bits tell apart the neighbours that share a place. */
	__u64 mark = lb_spread(fib->ifindex, address, 16);

	if (!due || (*due >> 16 > now && (__u16)*due == mark))
		return false;
	if (!xdp)
		*due = (now + LB_NEIGHBOUR_PERIOD) << 16 | mark;
	return true;
}

LB_INLINE enum lb_route_result lb_route_ask(void *ctx, bool xdp, struct lb_route *route, __u64 now)
{
	struct lb_hop *hop = &route->hop;
	struct bpf_fib_lookup fib = { .ifindex = hop->from_ifindex, .tot_len = hop->size_bytes };

	if (route->ipv6) {
		fib.family = LB_AF_INET6;
		__builtin_memcpy(fib.ipv6_src, hop->src.words, sizeof(fib.ipv6_src));
		__builtin_memcpy(fib.ipv6_dst, hop->dst.words, sizeof(fib.ipv6_dst));
	} else {
		fib.family = LB_AF_INET;
		fib.ipv4_src = hop->src.words[3];
		fib.ipv4_dst = hop->dst.words[3];
	}

	long result = bpf_fib_lookup(ctx, &fib, sizeof(fib), 0);

	route->mtu = fib.mtu_result;
	if (result == BPF_FIB_LKUP_RET_FRAG_NEEDED)
		return LB_ROUTE_TOO_BIG;
	if (result != BPF_FIB_LKUP_RET_SUCCESS && result != BPF_FIB_LKUP_RET_NO_NEIGH)
		return LB_ROUTE_NONE;
	hop->ifindex = fib.ifindex;
	__builtin_memcpy(&hop->macs[0], fib.dmac, ETH_ALEN);
	__builtin_memcpy(&hop->macs[3], fib.smac, ETH_ALEN);
	if (result == BPF_FIB_LKUP_RET_SUCCESS && !lb_neighbour_is_due(&fib, xdp, now))
		return LB_ROUTE_READY;
	route->neighbour.nh_family = fib.family;
	__builtin_memcpy(route->neighbour.ipv6_nh, fib.ipv6_dst, sizeof(fib.ipv6_dst));
	return LB_ROUTE_BY_NEIGHBOUR;
}

LB_SHARED int lb_route_ask_skb(struct __sk_buff *skb, struct lb_route *route, __u64 now)
{
	return route ? lb_route_ask(skb, false, route, now) : LB_ROUTE_NONE;
}

LB_SHARED int lb_route_ask_xdp(struct xdp_md *xdp, struct lb_route *route, __u64 now)
{
	return route ? lb_route_ask(xdp, true, route, now) : LB_ROUTE_NONE;
}

LB_INLINE enum lb_route_result lb_route_find(void *ctx, bool xdp, struct lb_route *route, __u64 now)
{
	struct lb_hop *hop = &route->hop;
	__u32 key =
		lb_spread(hop->src.words[3] + hop->from_ifindex, hop->dst.words[3], LB_HOP_BITS);
	struct lb_hop *known = bpf_map_lookup_elem(&lb_hops, &key);

	if (!known)
		return LB_ROUTE_NONE;
	if (known->until > now && known->size_bytes >= hop->size_bytes &&
	    known->from_ifindex == hop->from_ifindex && lb_same_address(&known->dst, &hop->dst) &&
	    lb_same_address(&known->src, &hop->src)) {
		hop->ifindex = known->ifindex;
		__builtin_memcpy(hop->macs, known->macs, sizeof(hop->macs));
		return LB_ROUTE_READY;
	}

	enum lb_route_result result =
		xdp ? lb_route_ask_xdp(ctx, route, now) : lb_route_ask_skb(ctx, route, now);

	if (result == LB_ROUTE_READY) {
		*known = *hop;
		known->until = now + LB_HOP_LIFETIME;
	}
	return result;
}

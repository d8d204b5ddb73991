/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Takes a packet off its interface, and brings it back at a given time; timing.h has the principle.
 *
 *	hook -> tcw-N -> tcs-N (IFB, HTB) -> tcw-N -> tcr-N -> the same hook
 *	hook -> tcr-N (splits GSO) -> tcw-N -> the same hook
 *
 * tcw-N and tcr-N are the ends of a veth pair. An IFB alone would not do: what it gives back skips
 * all ingress hooks, lbd's and other tools' among them, and nothing would catch the plugs.
 */
#pragma once

#include "bpf/suite.h"
#include "bpf/tcshape/job.h"
#include "bpf/tcshape/timing.h"

const volatile bool has_ethernet = true;
const volatile __u32 own_ifindex, wait_ifindex, return_ifindex;

#define WHEEL_FINE_NS (1ULL << WHEEL_FINE_SHIFT)
#define WHEEL_COARSE_NS (1ULL << WHEEL_COARSE_SHIFT)
/* These keep clear of the slots that have just been due. */
#define WHEEL_FINE_REACH_NS ((WHEEL_FINE_SLOTS - 8) * WHEEL_FINE_NS)
#define WHEEL_REACH_NS ((WHEEL_COARSE_SLOTS - 6) * WHEEL_COARSE_NS)
/* A packet with the length of a plug is padded to this for the way. */
#define WHEEL_PADDED_BYTES ((WHEEL_PLUG_CELL + WHEEL_STEPS) << WHEEL_CELL_SHIFT)

/* The most that the kernel takes out of a packet at once, and enough such steps for 64 KiB. */
#define DETOUR_GAP_BYTES 4095
#define DETOUR_GAP_STEPS 17

/* The words of skb->cb that follow SUITE_DETOUR_MAGIC_0 and _1. */
enum detour_word {
	DETOUR_PRIORITY = 2, /* the packet's own */
	DETOUR_FLAGS,
	DETOUR_LENGTH, /* that a plug is to have, or of any other's padding */
};

enum detour_flag {
	DETOUR_EGRESS = 1,
	DETOUR_SPLIT = 2, /* it has yet to be charged */
	DETOUR_PLUG = 4,
	DETOUR_GAP = 8, /* its padding is behind the Ethernet header, not at the end */
};

/* By slot: twice the tick that it was last plugged for, plus 1 once the plug is in. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, WHEEL_SLOTS);
	__type(key, __u32);
	__type(value, __u64);
} slots SEC(".maps");

/* Whether it would come back whole. A veth forgets IPsec's state, and a tunnel's metadata. */
SHAPE_SHARED int detour_is_safe(struct __sk_buff *skb)
{
	struct bpf_tunnel_key key;
	struct bpf_xfrm_state state;

	return bpf_skb_get_xfrm_state(skb, 0, &state, sizeof(state), 0) &&
	       bpf_skb_get_tunnel_key(skb, &key, offsetof(struct bpf_tunnel_key, tunnel_label),
				      0) &&
	       bpf_skb_get_tunnel_key(skb, &key, offsetof(struct bpf_tunnel_key, tunnel_label),
				      BPF_F_TUNINFO_IPV6);
}

/* The kernel will not move the tail of a packet that this host has put into a tunnel. */
SHAPE_INLINE bool detour_resize_gap(struct __sk_buff *skb, __s32 bytes)
{
	return !bpf_skb_adjust_room(skb, bytes, BPF_ADJ_ROOM_MAC,
				    BPF_F_ADJ_ROOM_FIXED_GSO | BPF_F_ADJ_ROOM_NO_CSUM_RESET);
}

SHAPE_INLINE bool detour_cut_plug(struct __sk_buff *skb)
{
	const __u32 length = skb->cb[DETOUR_LENGTH];

	if (skb->len == length || !bpf_skb_change_tail(skb, length, 0))
		return true;
	for (int step = 0; step < DETOUR_GAP_STEPS && skb->len != length; step++)
		if (!detour_resize_gap(skb, length - lesser(skb->len, length + DETOUR_GAP_BYTES)))
			break;
	return skb->len == length;
}

SHAPE_INLINE bool detour_pad(struct __sk_buff *skb, __u32 padding)
{
	skb->cb[DETOUR_LENGTH] = padding;
	if (!bpf_skb_change_tail(skb, skb->len + padding, 0))
		return true;
	skb->cb[DETOUR_FLAGS] |= DETOUR_GAP;
	return detour_resize_gap(skb, padding);
}

SHAPE_INLINE bool detour_unpad(struct __sk_buff *skb)
{
	const __u32 padding = skb->cb[DETOUR_LENGTH];

	if (skb->cb[DETOUR_FLAGS] & DETOUR_GAP)
		return detour_resize_gap(skb, -padding);
	return !padding || !bpf_skb_change_tail(skb, skb->len - padding, 0);
}

/* The redirect back takes off the Ethernet header that a tun device's packet gets here. */
SHAPE_INLINE bool detour_begin(struct __sk_buff *skb, __u32 flags)
{
	__be16 type = skb->protocol;

	if (!has_ethernet && (bpf_skb_change_head(skb, ETH_HLEN, 0) ||
			      bpf_skb_store_bytes(skb, 2 * ETH_ALEN, &type, sizeof(type), 0)))
		return false;
	skb->cb[0] = SUITE_DETOUR_MAGIC_0;
	skb->cb[1] = SUITE_DETOUR_MAGIC_1;
	skb->cb[DETOUR_PRIORITY] = skb->priority;
	skb->cb[DETOUR_FLAGS] = flags;
	skb->cb[DETOUR_LENGTH] = 0;
	return true;
}

/* Returns the flags that it left with. */
SHAPE_INLINE __u32 detour_end(struct __sk_buff *skb)
{
	skb->cb[0] = 0;
	skb->cb[1] = 0;
	skb->priority = skb->cb[DETOUR_PRIORITY];
	return skb->cb[DETOUR_FLAGS];
}

SHAPE_INLINE int detour_to_split(struct __sk_buff *skb, __u32 direction)
{
	return detour_begin(skb, DETOUR_SPLIT | direction) ? bpf_redirect(return_ifindex, 0)
							   : TC_ACT_SHOT;
}

/*
 * When the wheel can let go of a packet that is due at `due_ns`, and must follow one that leaves at
 * `after_ns`. A coarse tick is never early, and its time is odd, which tells it from a fine one.
 */
SHAPE_INLINE __u64 wheel_round(__u64 now_ns, __u64 due_ns, __u64 after_ns)
{
	__u64 time_ns = lesser(greater(greater(due_ns, after_ns), now_ns), now_ns + WHEEL_REACH_NS);

	if (time_ns - now_ns < WHEEL_FINE_REACH_NS) {
		/* A plug is good to one step, so a coarse slot may open as late as this. */
		if (after_ns & 1)
			time_ns = greater(time_ns, after_ns + 2 * WHEEL_FINE_NS);
		return time_ns & ~(WHEEL_FINE_NS - 1);
	}
	/* It opens within the tick before this time. */
	if (after_ns & 1 && due_ns + WHEEL_COARSE_NS <= after_ns)
		return after_ns;
	if (after_ns & 1)
		time_ns = lesser(due_ns, now_ns + WHEEL_REACH_NS);
	return ((time_ns + 2 * WHEEL_COARSE_NS - 1) & ~(WHEEL_COARSE_NS - 1)) | 1;
}

/* Sends a copy of the packet ahead, which tcshape_wait() cuts to the length for so many steps. */
SHAPE_INLINE void wheel_plug(struct __sk_buff *skb, __u64 steps)
{
	__u32 flags = skb->cb[DETOUR_FLAGS];

	skb->cb[DETOUR_FLAGS] = DETOUR_PLUG;
	skb->cb[DETOUR_LENGTH] = (WHEEL_PLUG_CELL + lesser(steps, WHEEL_STEPS - 1))
				 << WHEEL_CELL_SHIFT;
	bpf_clone_redirect(skb, wait_ifindex, 0);
	skb->cb[DETOUR_FLAGS] = flags;
	skb->cb[DETOUR_LENGTH] = 0;
}

/* Leads the packet to the slot of this tick. Fails while another CPU is plugging that. */
SHAPE_SHARED int wheel_enter(struct __sk_buff *skb, __u64 tick, __u32 coarse)
{
	const __u32 slot =
		coarse ? WHEEL_FINE_SLOTS + tick % WHEEL_COARSE_SLOTS : tick % WHEEL_FINE_SLOTS;
	__u64 *plugged = bpf_map_lookup_elem(&slots, &slot);

	skb->priority = WHEEL_MAJOR << 16 | (WHEEL_FIRST_SLOT + slot);
	if (!plugged)
		return true;

	__u64 before = *(volatile __u64 *)plugged;

	if (before / 2 >= tick)
		return before & 1;

	__u64 due_ns = tick << (coarse ? WHEEL_COARSE_SHIFT : WHEEL_FINE_SHIFT);
	__u64 wait_ns = due_ns - lesser(due_ns, shape_now_ns());
	__u64 steps = wait_ns >> (coarse ? WHEEL_COARSE_STEP_SHIFT : WHEEL_FINE_STEP_SHIFT);

	if (!steps)
		return true;
	if (__sync_val_compare_and_swap(plugged, before, tick * 2) != before)
		return false;
	wheel_plug(skb, steps);
	*(volatile __u64 *)plugged = tick * 2 + 1;
	return true;
}

SHAPE_INLINE bool wheel_looks_like_plug(__u32 length)
{
	return (length >> WHEEL_CELL_SHIFT) % WHEEL_CELLS - WHEEL_PLUG_CELL < WHEEL_STEPS;
}

/* Returns the action for tc. */
SHAPE_SHARED int wheel_hold(struct __sk_buff *skb, const struct job *job)
{
	if (!job)
		return TC_ACT_UNSPEC;

	__u32 length = skb->len + (has_ethernet ? 0 : ETH_HLEN), coarse = job->release_ns & 1;
	__u64 tick = job->release_ns >> (coarse ? WHEEL_COARSE_SHIFT : WHEEL_FINE_SHIFT);
	bool needs_padding = wheel_looks_like_plug(length);

	/* Padding would spoil these: an IFB works out SCTP's checksum. They are charged all the
	 * same. */
	if ((needs_padding && (skb->gso_size || length >= WHEEL_PADDED_BYTES ||
			       job->packet.tuple.protocol == IPPROTO_SCTP)) ||
	    !detour_is_safe(skb))
		return TC_ACT_UNSPEC;
	if (!detour_begin(skb, job->direction))
		return TC_ACT_SHOT;
	if (!wheel_enter(skb, tick, coarse))
		wheel_enter(skb, tick + 1, coarse);
	if (needs_padding && !detour_pad(skb, WHEEL_PADDED_BYTES - length))
		return TC_ACT_SHOT;
	return bpf_redirect(wait_ifindex, 0);
}

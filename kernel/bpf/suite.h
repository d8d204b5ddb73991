/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What the suite's eBPF programs agree on, so that they can share an interface. */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>

/* Priorities of hooks, in the order that a packet meets them. */
enum suite_priority {
	SUITE_PRIORITY_PIPELINE = 100, /* the default for other users of libvnf */
	SUITE_PRIORITY_DPID = 110,
	SUITE_PRIORITY_SHAPE_CLASSIFY = 120,
	SUITE_PRIORITY_LBD = 130,
	SUITE_PRIORITY_SHAPE_REDIRECT = 140, /* on a device of tcshape's own */
	/* At egress lbd translates the host's own packets, which the others then see as sent. */
	SUITE_PRIORITY_LBD_EGRESS = 90,
};

/* lbd tags with this one a packet that the firewall is to judge. */
#define SUITE_JUDGE_MAJOR 0x7667U

/*
 * A packet that waits for its turn in tcshape leaves the interface, and later meets all of its
 * hooks again. Until it has passed tcshape's, it has these two words in skb->cb[0] and [1].
 */
#define SUITE_DETOUR_MAGIC_0 0x74637368U
#define SUITE_DETOUR_MAGIC_1 0x9d3be571U

/* Whether a program that runs before tcshape's has seen this packet already. */
static inline __attribute__((always_inline, unused)) int
suite_is_detoured(const struct __sk_buff *skb)
{
	return skb->cb[0] == SUITE_DETOUR_MAGIC_0 && skb->cb[1] == SUITE_DETOUR_MAGIC_1;
}

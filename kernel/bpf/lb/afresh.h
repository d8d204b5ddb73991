/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A packet from one socket of the host to another still has the conntrack entry of its old
 * addresses, so a firewall would find its answer invalid. A redirect to loopback's ingress sheds
 * that entry. It sheds the packet's route too, so lbd_ingress then sends it to the host once more.
 */
#pragma once

#include "bpf/lb/maps.h"

#include <linux/if_packet.h>

#define LB_AFRESH_MAGIC 0x6c626166U

/* The packet must have an Ethernet header. */
LB_INLINE int lb_send_afresh(struct __sk_buff *skb)
{
	skb->cb[0] = LB_AFRESH_MAGIC;
	skb->cb[1] = ~LB_AFRESH_MAGIC;
	return bpf_redirect(LB_LOOPBACK_IFINDEX, BPF_F_INGRESS);
}

/* True once for each such packet. */
LB_INLINE bool lb_is_afresh(struct __sk_buff *skb)
{
	if (skb->ifindex != LB_LOOPBACK_IFINDEX || skb->cb[0] != LB_AFRESH_MAGIC ||
	    skb->cb[1] != ~LB_AFRESH_MAGIC)
		return false;
	skb->cb[0] = 0;
	/* One that was on its way out still has its next hop's MAC address. */
	bpf_skb_change_type(skb, PACKET_HOST);
	return true;
}

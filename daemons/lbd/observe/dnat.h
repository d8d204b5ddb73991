/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Where the host's NAT rules lead a connection of its own. No call tells that of nftables and
 * iptables alike, so this sends a first packet and asks connection tracking what became of it. The
 * datapath drops the packet by its tag, and the entry is deleted.
 */
#pragma once

#include "common/net/address.h"
#include "common/net/netlink.h"

/* `target` is `to` if no rule applies. Returns 0 or a negative errno. */
int dnat_find(struct netlink *netfilter, const struct endpoint *to, uint8_t protocol,
	      struct endpoint *target);

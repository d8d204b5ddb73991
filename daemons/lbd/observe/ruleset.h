/* SPDX-License-Identifier: BSD-2-Clause */
/* What kind of firewall the host has for arriving packets. No rule is read: packets ask those. */
#pragma once

#include "common/net/firewall.h"
#include "common/net/netlink.h"

#include <stdbool.h>

struct ruleset {
	bool filters;	 /* it may stop or change a packet for a local server */
	bool at_ingress; /* also before the prerouting hook */
	bool ufw;	 /* which drops IPv4 to any address that is not in the table `local` */
};

/* Each takes the worst for true where it cannot tell. The first includes iptables-nft. */
struct ruleset ruleset_of_nftables(struct netlink *netfilter);
struct ruleset ruleset_of_legacy(void);

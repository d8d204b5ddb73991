/* SPDX-License-Identifier: BSD-2-Clause */
/* What kind of firewall the host has for arriving packets. What its rules say, packets ask. */
#pragma once

#include "common/net/firewall.h"
#include "common/net/netlink.h"
#include "observe/redirects.h"

#include <stdbool.h>
#include <stdint.h>

struct ruleset {
	bool filters;	 /* it may stop or change a packet for a local server */
	bool at_ingress; /* also before the prerouting hook */
	bool ufw;	 /* which drops IPv4 to any address that is not in the table `local` */
	bool marks;	 /* it may change the route of the host's own packets */
};

#define RULESET_PORTS_MAX 64

/* The destination ports of some rules. */
struct ruleset_ports {
	bool all; /* a rule names no single one */
	uint16_t items[RULESET_PORTS_MAX];
	size_t count;
};

/* The rules that need more of a flow than its first packet, or that cross its way. */
struct ruleset_uses {
	bool conntrack;	 /* some rule reads what connection tracking knows */
	bool classifies; /* one may set the priority of an arriving packet */
	bool classifies_in_input;
	bool classifies_at_ingress; /* before any chain of lbd's */
	bool reads_type;	    /* one asks for `pkttype` */
	struct ruleset_ports connlimit, synproxy, notrack;
	struct redirects redirects;
};

/* Each takes the worst for true where it cannot tell. The first includes iptables-nft. */
struct ruleset ruleset_of_nftables(struct netlink *netfilter);
struct ruleset ruleset_of_legacy(void);

/* Of nftables and iptables together. This reads every rule. */
struct ruleset_uses ruleset_uses(struct netlink *netfilter);
bool ruleset_uses_equal(const struct ruleset_uses *a, const struct ruleset_uses *b);
/* A port of the listener's that a rule names for SYNPROXY, or for the `notrack` before it; or 0. */
uint16_t ruleset_proxied_port(const struct ruleset_uses *uses, const struct listener *listener);

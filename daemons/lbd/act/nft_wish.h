/* SPDX-License-Identifier: BSD-2-Clause */
/* What lbd's tables in nftables are made from. */
#pragma once

#include "observe/ipsec.h"
#include "observe/network.h"

struct nftables_wish {
	const struct config *config;
	const struct network *network;
	const struct ipsec_policies *ipsec;
	int vrf_ifindex;
	bool slow;	    /* some flows take the slow way */
	bool conntrack;	    /* and the firewall follows connections */
	bool shields;	    /* a rule may overwrite the tag of an arriving packet */
	bool shields_input; /* also in the input hook */
	bool redirects;	    /* a NAT rule may lead to a service */
};

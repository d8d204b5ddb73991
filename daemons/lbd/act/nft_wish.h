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
	bool slow;	  /* some flows take the slow way */
	bool conntrack;	  /* and the firewall follows connections */
	bool before_ipvs; /* which would take a first packet for a service that it has too */
};

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * lbd's own tables in nftables, one for each IP version that is in use. They act only on
 * packets that the datapath has tagged (bpf/lb/firewall.h), and outlive lbd as the datapath does.
 *
 * They have no owner flag, though that would save them from a flush: a rule set that was saved with
 * such a table in it cannot be loaded again, and the host would be left with no firewall.
 */
#pragma once

#include "act/nft_wish.h"

/* What was last put in the kernel. Starts zeroed. */
struct nftables {
	char *batch;
	size_t bytes;
	uint64_t fingerprint;
};

/* Makes the tables anew in one transaction, unless they are what was last put there. */
int nftables_sync(struct nftables *nftables, struct netlink *netfilter,
		  const struct nftables_wish *wish, struct error *error);
/* Whether someone has removed or changed a table or a rule since. */
bool nftables_tampered(const struct nftables *nftables, struct netlink *netfilter);
void nftables_forget(struct nftables *nftables);

/* Removes the tables of any lbd. */
int nftables_remove(struct error *error);

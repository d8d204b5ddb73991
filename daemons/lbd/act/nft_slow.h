/* SPDX-License-Identifier: BSD-2-Clause */
/* The chains by which packets leave netfilter again: for the datapath, or by bpf/lb/slow.h. */
#pragma once

#include "act/nft_tag.h"
#include "act/nft_wish.h"

/* Among them `passed`, for a packet that the firewall has accepted. */
void nft_slow_add_chains(struct nft_batch *batch, const struct version *version,
			 const struct nftables_wish *wish);

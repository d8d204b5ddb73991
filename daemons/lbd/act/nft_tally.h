/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Some of lbd's packets pass the firewall on loopback, which is to accept them all. They are
 * counted before it and behind it, since only packets tell what a rule set does.
 */
#pragma once

#include "act/nft_batch.h"

enum nft_tally_kind {
	NFT_TALLY_COPIES, /* of packets that the input hook has accepted */
	NFT_TALLY_OWN,	  /* first packets for a backend on this host */
	NFT_TALLY_KINDS,
};

/* By IP version and kind. Starts zeroed. */
struct nft_tallies {
	struct nft_tally {
		uint64_t before, behind;
		uint64_t lost, lost_ns; /* since one last passed, and when the last was */
	} of[2][NFT_TALLY_KINDS];
};

void nft_add_tallies(struct nft_batch *batch);
/* Ends a rule. The table needs nft_add_tallies(). */
void nft_tally(struct nft_batch *batch, enum nft_tally_kind kind, bool behind);
/* Whether a reply is of such a rule, which changes with each packet. */
bool nft_is_tally(struct nlmsghdr *reply);

/* Reads the counters. Fails, with the cause, if the firewall lets none of some kind pass. */
int nft_tallies_check(struct nft_tallies *tallies, struct netlink *netfilter, uint64_t now_ns,
		      struct error *error);

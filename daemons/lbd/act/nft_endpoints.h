/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The sets of address and port in lbd's tables. A range of ports is one element.
 *
 * Each name stands for two sets, tcp_NAME and udp_NAME. With the protocol in a key of intervals,
 * nft(8) 1.0 could not load a saved rule set again.
 */
#pragma once

#include "act/nft_tag.h"
#include "observe/network.h"

/* `only_direct` takes those under dsr. */
void nft_add_services(struct nft_batch *batch, const struct version *version, const char *name,
		      const struct config *config, const struct network *network, bool only_direct);
/* Those on this host, or else the others. Returns false, and makes no set, if there is none. */
bool nft_add_backends(struct nft_batch *batch, const struct version *version, const char *name,
		      const struct config *config, const struct network *network, bool own);

/* Each goes on with the rule only for that protocol, and if that end is in its set. */
void nft_if_for(struct nft_batch *batch, const struct version *version, uint8_t protocol,
		const char *set);
void nft_if_from(struct nft_batch *batch, const struct version *version, uint8_t protocol,
		 const char *set);
/* Looks up the source address with the destination port. */
void nft_if_from_host_of(struct nft_batch *batch, const struct version *version, uint8_t protocol,
			 const char *set);

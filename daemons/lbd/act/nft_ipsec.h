/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The kernel checks an arriving packet against its IPsec policies only after the input hook, where
 * lbd has taken it. These rules make that check.
 */
#pragma once

#include "act/nft_tag.h"
#include "observe/ipsec.h"

/* The chains that nft_ipsec_check() jumps to. */
void nft_ipsec_add_policies(struct nft_batch *batch, const struct version *version,
			    const struct ipsec_policies *policies);
/* Rules that drop a packet with LB_TAG_COVERED unless it came as its policy demands. */
void nft_ipsec_check(struct nft_batch *batch, const struct ipsec_policies *policies);

/* Begins a rule for packets that came by IPsec and have no tag. */
void nft_ipsec_add_decrypted_rule(struct nft_batch *batch);

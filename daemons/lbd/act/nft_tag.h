/* SPDX-License-Identifier: BSD-2-Clause */
/* The parts of which lbd's rules are made. Tags are the LB_TAG_* of bpf/lb/layout.h. */
#pragma once

#include "act/nft_batch.h"
#include "bpf/lb/layout.h"
#include "observe/source_ports.h"
#include "common/net/address.h"

#define NFT_FIRST (INT32_MIN + 1)
#define NFT_AFTER_REASSEMBLY (-399)
#define NFT_LAST (INT32_MAX - 1) /* but for connection tracking, which would now keep its entry */

#define NFT_PROTOCOL_COUNT 2
extern const uint8_t *const nft_protocols; /* TCP and UDP */

/* Of IP. */
struct version {
	uint8_t family;
	uint32_t type, address_bytes, source_at; /* the destination follows */
	uint8_t loopback[16];
};

bool nft_is_of(const struct version *version, const struct address *address);

void nft_load_destination(struct nft_batch *batch, const struct version *version);
void nft_load_priority(struct nft_batch *batch, uint32_t mask);
void nft_if_protocol(struct nft_batch *batch, uint8_t protocol);
/* `at` is the offset of the source port or the destination port. */
void nft_if_port_in(struct nft_batch *batch, uint32_t at, struct port_range ports);
/* `key` is NFT_META_IIF or NFT_META_OIF. */
void nft_if_loopback(struct nft_batch *batch, uint32_t key);
void nft_unless_tagged(struct nft_batch *batch);
void nft_store_number(struct nft_batch *batch, uint32_t key, uint32_t value);

/* Begins a rule for packets that the datapath has tagged, with all of `tags`. */
void nft_add_tagged_rule(struct nft_batch *batch, uint32_t tags);
/* Ends a rule by tagging the packet as the datapath would. The table needs nft_add_tagging(). */
void nft_tag(struct nft_batch *batch, uint32_t tags);
void nft_add_tagging(struct nft_batch *batch, const struct version *version);

/* The copy has lost a hop, and has DF set. The datapath picks it up, unless it is to be sent. */
void nft_copy_to_loopback(struct nft_batch *batch, const struct version *version);
/* A rule against a copy that nobody picked up, which would go round for ever. */
void nft_drop_looping(struct nft_batch *batch);

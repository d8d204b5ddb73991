/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes a transaction of nftables, about one table. A failure shows at nft_batch_finish(). */
#pragma once

#include "common/net/netlink.h"

#include <netinet/in.h>
#include <stdbool.h>
#include <stdio.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>

struct nft_batch {
	const char *table;
	uint8_t family; /* NFPROTO_*, of the messages to come */

	const char *chain; /* the last that was begun */
	char set[32];
	struct nl_msg *message;
	struct nlattr *list; /* its expressions or elements */
	FILE *out;
	char *bytes;
	size_t size;
	uint32_t sets;
	bool failed; /* for want of memory */
};

int nft_batch_begin(struct nft_batch *batch, const char *table);
/* Leaves the transaction in `bytes` and `size`. */
int nft_batch_finish(struct nft_batch *batch);
void nft_batch_clear(struct nft_batch *batch);

void nft_add_table(struct nft_batch *batch);
/* Whether or not it is there. */
void nft_delete_table(struct nft_batch *batch);

/* `type` is only for nft(8), to print the keys by. Elements follow their set. */
void nft_add_set(struct nft_batch *batch, const char *name, uint32_t type, uint32_t key_bytes);
/* For the set just added, whose keys are joined from parts of these sizes. */
void nft_allow_intervals(struct nft_batch *batch, const uint32_t *part_bytes, size_t count);
/* `last` ends an interval, which overlaps no other. It is NULL in a set that allows none. */
void nft_add_element(struct nft_batch *batch, const void *key, const void *last,
		     uint32_t key_bytes);

/* A filter chain that accepts by default. Rules follow their chain, and expressions their rule. */
void nft_add_chain(struct nft_batch *batch, const char *name, uint32_t hook, int32_t priority);
/* One in the output hook, after which a packet whose mark it changed is routed anew. */
void nft_add_route_chain(struct nft_batch *batch, const char *name, int32_t priority);
/* One that is on no hook. */
void nft_add_plain_chain(struct nft_batch *batch, const char *name);
void nft_add_rule(struct nft_batch *batch);

/* `word` counts registers of four bytes. The other expressions take theirs from word 0 on. */
void nft_load_meta(struct nft_batch *batch, int word, uint32_t key);
void nft_load_payload(struct nft_batch *batch, int word, uint32_t base, uint32_t offset,
		      uint32_t bytes);
void nft_load_value(struct nft_batch *batch, int word, const void *value, uint32_t bytes);
/* nft(8) would save a plain one by name, and fail to load that before the device is there. */
void nft_load_ifindex(struct nft_batch *batch, int word, int ifindex);
void nft_load_conntrack(struct nft_batch *batch, enum nft_ct_keys key);
/* Of the SA that the packet came by. */
void nft_load_ipsec(struct nft_batch *batch, enum nft_xfrm_keys key);
/* The rule goes on only if a socket of the host is there for the packet. */
void nft_if_socket(struct nft_batch *batch);
/* register = register & mask ^ flip */
void nft_bitwise(struct nft_batch *batch, const void *mask, const void *flip, uint32_t bytes);
void nft_if_equal(struct nft_batch *batch, const void *value, uint32_t bytes);
void nft_unless_equal(struct nft_batch *batch, const void *value, uint32_t bytes);
void nft_if_port_within(struct nft_batch *batch, uint16_t first, uint16_t last);
void nft_if_in_set(struct nft_batch *batch, const char *name);
void nft_store_meta(struct nft_batch *batch, uint32_t key);
/* Leaves the checksum as it is. */
void nft_store_transport(struct nft_batch *batch, uint32_t offset, const void *value,
			 uint32_t bytes);
void nft_store_zone(struct nft_batch *batch);
/* To the port in the first register. */
void nft_tproxy(struct nft_batch *batch);
/* To the address in the first register, by the interface in `device_word`. */
void nft_duplicate(struct nft_batch *batch, int device_word);
void nft_count(struct nft_batch *batch);
void nft_jump(struct nft_batch *batch, const char *chain);
/* NF_ACCEPT, NF_DROP or NFT_RETURN. */
void nft_verdict(struct nft_batch *batch, uint32_t code);

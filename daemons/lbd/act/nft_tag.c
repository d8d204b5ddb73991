// SPDX-License-Identifier: BSD-2-Clause
#include "act/nft_tag.h"

#include <netinet/ip.h>

const uint8_t *const nft_protocols = (const uint8_t[]){ IPPROTO_TCP, IPPROTO_UDP };

bool nft_is_of(const struct version *version, const struct address *address)
{
	return address_raw_size(address) == version->address_bytes;
}

void nft_load_destination(struct nft_batch *batch, const struct version *version)
{
	nft_load_payload(batch, 0, NFT_PAYLOAD_NETWORK_HEADER,
			 version->source_at + version->address_bytes, version->address_bytes);
}

void nft_load_priority(struct nft_batch *batch, uint32_t mask)
{
	nft_load_meta(batch, 0, NFT_META_PRIORITY);
	nft_bitwise(batch, &mask, &(uint32_t){ 0 }, sizeof(mask));
}

void nft_if_protocol(struct nft_batch *batch, uint8_t protocol)
{
	nft_load_meta(batch, 0, NFT_META_L4PROTO);
	nft_if_equal(batch, &protocol, sizeof(protocol));
}

void nft_if_port_in(struct nft_batch *batch, uint32_t at, struct port_range ports)
{
	nft_load_payload(batch, 0, NFT_PAYLOAD_TRANSPORT_HEADER, at, sizeof(uint16_t));
	nft_if_port_within(batch, ports.first, ports.first + ports.count - 1);
}

void nft_if_loopback(struct nft_batch *batch, uint32_t key)
{
	nft_load_meta(batch, 0, key);
	nft_if_equal(batch, &(uint32_t){ LB_LOOPBACK_IFINDEX }, sizeof(uint32_t));
}

void nft_unless_tagged(struct nft_batch *batch)
{
	nft_load_priority(batch, LB_TAG_MASK);
	nft_unless_equal(batch, &(uint32_t){ LB_TAG }, sizeof(uint32_t));
}

void nft_store_number(struct nft_batch *batch, uint32_t key, uint32_t value)
{
	nft_load_value(batch, 0, &value, sizeof(value));
	nft_store_meta(batch, key);
}

void nft_add_tagged_rule(struct nft_batch *batch, uint32_t tags)
{
	nft_add_rule(batch);
	nft_load_priority(batch, LB_TAG_MASK | tags);
	nft_if_equal(batch, &(uint32_t){ LB_TAG | tags }, sizeof(uint32_t));
}

void nft_tag(struct nft_batch *batch, uint32_t tags)
{
	nft_store_number(batch, NFT_META_PRIORITY, LB_TAG | tags);
	nft_jump(batch, "note_df");
}

void nft_add_tagging(struct nft_batch *batch, const struct version *version)
{
	const uint32_t tag = LB_TAG_MAY_FRAGMENT;

	nft_add_plain_chain(batch, "note_df");
	if (version->family != NFPROTO_IPV4)
		return;
	nft_add_rule(batch);
	nft_load_payload(batch, 0, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, frag_off),
			 sizeof(uint16_t));
	nft_bitwise(batch, &(uint16_t){ htons(IP_DF) }, &(uint16_t){ 0 }, sizeof(uint16_t));
	nft_if_equal(batch, &(uint16_t){ 0 }, sizeof(uint16_t));
	nft_load_meta(batch, 0, NFT_META_PRIORITY);
	nft_bitwise(batch, &(uint32_t){ ~tag }, &tag, sizeof(tag));
	nft_store_meta(batch, NFT_META_PRIORITY);
}

void nft_copy_to_loopback(struct nft_batch *batch, const struct version *version)
{
	int device_word = (int)version->address_bytes / NFT_REG32_SIZE;

	nft_load_value(batch, 0, version->loopback, version->address_bytes);
	nft_load_value(batch, device_word, &(uint32_t){ LB_LOOPBACK_IFINDEX }, sizeof(uint32_t));
	nft_duplicate(batch, device_word);
}

void nft_drop_looping(struct nft_batch *batch)
{
	nft_add_tagged_rule(batch, 0);
	nft_if_loopback(batch, NFT_META_IIF);
	nft_verdict(batch, NF_DROP);
}

// SPDX-License-Identifier: BSD-2-Clause
#include "act/nft_ipsec.h"

#include "common/array.h"

#include <netinet/udp.h>

static void if_in_prefix(struct nft_batch *batch, uint32_t offset, const struct prefix *prefix)
{
	struct address mask = prefix_mask(prefix), masked = mask;
	const uint8_t *raw = address_raw(&prefix->address);
	uint32_t bytes = address_raw_size(&prefix->address);

	if (!prefix->length)
		return;
	for (uint32_t i = 0; i < bytes; i++)
		masked.bytes[i] &= raw[i];
	nft_load_payload(batch, 0, NFT_PAYLOAD_NETWORK_HEADER, offset, bytes);
	nft_bitwise(batch, &mask, &(struct address){}, bytes);
	nft_if_equal(batch, &masked, bytes);
}

static void if_port(struct nft_batch *batch, uint32_t offset, uint16_t port)
{
	if (!port)
		return;
	nft_load_payload(batch, 0, NFT_PAYLOAD_TRANSPORT_HEADER, offset, sizeof(port));
	nft_if_equal(batch, &(uint16_t){ htons(port) }, sizeof(port));
}

static void add_selector_rule(struct nft_batch *batch, const struct version *version,
			      const struct ipsec_policy *policy)
{
	nft_add_rule(batch);
	if_in_prefix(batch, version->source_at, &policy->client);
	if_in_prefix(batch, version->source_at + version->address_bytes, &policy->server);
	if (policy->protocol)
		nft_if_protocol(batch, policy->protocol);
	if_port(batch, offsetof(struct udphdr, source), policy->client_port);
	if_port(batch, offsetof(struct udphdr, dest), policy->server_port);
	if (policy->mark_mask) {
		nft_load_meta(batch, 0, NFT_META_MARK);
		nft_bitwise(batch, &policy->mark_mask, &(uint32_t){ 0 }, sizeof(policy->mark));
		nft_if_equal(batch, &policy->mark, sizeof(policy->mark));
	}
}

static void if_decrypted(struct nft_batch *batch)
{
	nft_load_meta(batch, 0, NFT_META_SECPATH);
	nft_if_equal(batch, &(uint8_t){ true }, sizeof(uint8_t));
}

static void if_sa_has(struct nft_batch *batch, enum nft_xfrm_keys key, uint32_t value)
{
	if (!value)
		return;
	nft_load_ipsec(batch, key);
	nft_if_equal(batch, &value, sizeof(value));
}

static void if_as_demanded(struct nft_batch *batch, const struct ipsec_policy *policy)
{
	const struct address *source = &policy->tunnel_source;

	if_decrypted(batch);
	if_sa_has(batch, NFT_XFRM_KEY_REQID, policy->reqid);
	if_sa_has(batch, NFT_XFRM_KEY_SPI, policy->spi);
	if (!policy->tunnel || address_is_any(source))
		return;
	nft_load_ipsec(batch, address_family(source) == AF_INET ? NFT_XFRM_KEY_SADDR_IP4
								: NFT_XFRM_KEY_SADDR_IP6);
	nft_if_equal(batch, address_raw(source), address_raw_size(source));
}

static void add_direction(struct nft_batch *batch, const struct version *version,
			  const struct ipsec_policies *policies, bool outbound)
{
	nft_add_plain_chain(batch, outbound ? "ipsec_out" : "ipsec_in");
	ARRAY_FOREACH(policy, policies->items, policies->count) {
		if (policy->outbound != outbound ||
		    address_raw_size(&policy->client.address) != version->address_bytes)
			continue;
		if (policy->transforms && !outbound) {
			add_selector_rule(batch, version, policy);
			if_as_demanded(batch, policy);
			nft_verdict(batch, NFT_RETURN);
		}
		add_selector_rule(batch, version, policy);
		nft_verdict(batch, policy->forbids_clear ? NF_DROP : NFT_RETURN);
	}
}

void nft_ipsec_add_policies(struct nft_batch *batch, const struct version *version,
			    const struct ipsec_policies *policies)
{
	for (int outbound = 0; policies->count && outbound < 2; outbound++)
		add_direction(batch, version, policies, outbound);
}

/* The kernel applies the outbound policies itself, except to replies that never pass this host. */
void nft_ipsec_check(struct nft_batch *batch, const struct ipsec_policies *policies)
{
	if (!policies->count)
		return;
	nft_add_tagged_rule(batch, LB_TAG_COVERED);
	nft_jump(batch, "ipsec_in");
	nft_add_tagged_rule(batch, LB_TAG_DIRECT);
	nft_jump(batch, "ipsec_out");
}

void nft_ipsec_add_decrypted_rule(struct nft_batch *batch)
{
	nft_add_rule(batch);
	if_decrypted(batch);
	nft_unless_tagged(batch);
}

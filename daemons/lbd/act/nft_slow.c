// SPDX-License-Identifier: BSD-2-Clause
#include "act/nft_slow.h"

#include "act/nft_ipsec.h"
#include "act/nft_tally.h"

#include <netinet/tcp.h>
#include <netinet/udp.h>

#include <linux/netfilter/nf_conntrack_common.h>

/* Queues treat it as 0. act/reset_guard.c takes a packet with no priority for the kernel's own. */
#define SENT_PRIORITY 16

/* Begins a rule for a tracked packet that connection tracking has no entry for yet. */
static void add_unconfirmed_rule(struct nft_batch *batch, uint8_t protocol)
{
	nft_add_tagged_rule(batch, LB_TAG_TRACKED);
	nft_load_conntrack(batch, NFT_CT_STATUS);
	nft_bitwise(batch, &(uint32_t){ IPS_CONFIRMED }, &(uint32_t){ 0 }, sizeof(uint32_t));
	nft_if_equal(batch, &(uint32_t){ 0 }, sizeof(uint32_t));
	nft_if_protocol(batch, protocol);
}

/*
 * Connection tracking keeps the entry only of a packet that is accepted. So that one goes on, in a
 * shape that the host neither takes nor answers: as a reset, or as a datagram that is too short.
 */
static void add_confirmation(struct nft_batch *batch)
{
	add_unconfirmed_rule(batch, IPPROTO_TCP);
	nft_store_transport(batch, offsetof(struct tcphdr, th_flags), &(uint8_t){ TH_RST },
			    sizeof(uint8_t));
	nft_verdict(batch, NF_ACCEPT);

	add_unconfirmed_rule(batch, IPPROTO_UDP);
	nft_store_transport(batch, offsetof(struct udphdr, len), &(uint16_t){ htons(1) },
			    sizeof(uint16_t));
	nft_verdict(batch, NF_ACCEPT);
}

static void add_passed(struct nft_batch *batch, const struct version *version, bool conntrack)
{
	nft_add_plain_chain(batch, "passed");
	nft_add_rule(batch);
	nft_tally(batch, NFT_TALLY_COPIES, false);
	nft_add_rule(batch);
	nft_copy_to_loopback(batch, version);
	if (conntrack) {
		add_confirmation(batch);
		nft_add_rule(batch);
	}
	nft_verdict(batch, NF_DROP);
}

static void add_fetch(struct nft_batch *batch, const struct version *version,
		      const struct ipsec_policies *ipsec)
{
	nft_add_plain_chain(batch, "fetch");
	nft_drop_looping(batch);
	nft_ipsec_check(batch, ipsec);
	nft_add_rule(batch);
	nft_tally(batch, NFT_TALLY_COPIES, false);
	nft_add_rule(batch);
	nft_load_meta(batch, 0, NFT_META_MARK);
	nft_bitwise(batch, &(uint32_t){ ~LB_LOCAL_MARK }, &(uint32_t){ 0 }, sizeof(uint32_t));
	nft_store_meta(batch, NFT_META_MARK);
	nft_copy_to_loopback(batch, version);
	nft_verdict(batch, NF_DROP);
}

/* A reply in transport mode is for a port of full NAT's, where the host has no socket. */
static void add_decrypted_replies(struct nft_batch *batch, struct port_range ports)
{
	nft_add_plain_chain(batch, "decrypted");
	nft_add_rule(batch);
	nft_if_socket(batch);
	nft_verdict(batch, NFT_RETURN);
	for (size_t i = 0; i < NFT_PROTOCOL_COUNT; i++) {
		nft_add_rule(batch);
		nft_if_protocol(batch, nft_protocols[i]);
		nft_if_port_in(batch, offsetof(struct udphdr, dest), ports);
		nft_tag(batch, LB_TAG_DECRYPTED | LB_TAG_COVERED | LB_TAG_EARLY);
	}
}

/* Under br_netfilter a packet skips the prerouting hook, so the input hook fetches too. */
static void add_input(struct nft_batch *batch, const struct nftables_wish *wish)
{
	bool transport = ipsec_has_transport(wish->ipsec);

	if (transport)
		add_decrypted_replies(batch, wish->network->source_ports);
	nft_add_chain(batch, "early_input", NF_INET_LOCAL_IN, NFT_FIRST);
	if (transport) {
		nft_ipsec_add_decrypted_rule(batch);
		nft_jump(batch, "decrypted");
	}
	nft_add_tagged_rule(batch, LB_TAG_EARLY);
	nft_jump(batch, "fetch");
}

/* The copy's first route says only which VRF it is in. */
static void add_prerouting(struct nft_batch *batch, const struct version *version, int vrf_ifindex)
{
	int device_word = (int)version->address_bytes / NFT_REG32_SIZE;

	nft_add_chain(batch, "early", NF_INET_PRE_ROUTING, NFT_AFTER_REASSEMBLY);
	nft_add_tagged_rule(batch, LB_TAG_EARLY);
	nft_jump(batch, "fetch");
	nft_add_tagged_rule(batch, LB_TAG_SEND);
	if (vrf_ifindex) {
		nft_load_destination(batch, version);
		nft_load_ifindex(batch, device_word, vrf_ifindex);
		nft_duplicate(batch, device_word);
	} else {
		nft_copy_to_loopback(batch, version);
	}
	nft_verdict(batch, NF_DROP);
}

/* A copy is untracked, until it is given a zone. */
static void add_output(struct nft_batch *batch, bool conntrack)
{
	nft_add_plain_chain(batch, "send");
	if (conntrack) {
		nft_add_tagged_rule(batch, LB_TAG_TRACKED);
		nft_load_value(batch, 0, &(uint16_t){ 0 }, sizeof(uint16_t));
		nft_store_zone(batch);
	}
	nft_add_rule(batch);
	nft_store_number(batch, NFT_META_MARK, 0);
	nft_store_number(batch, NFT_META_PRIORITY, SENT_PRIORITY);

	nft_add_route_chain(batch, "reroute", NFT_FIRST);
	nft_add_tagged_rule(batch, LB_TAG_SEND);
	nft_jump(batch, "send");
}

void nft_slow_add_chains(struct nft_batch *batch, const struct version *version,
			 const struct nftables_wish *wish)
{
	add_passed(batch, version, wish->conntrack);
	add_fetch(batch, version, wish->ipsec);
	add_prerouting(batch, version, wish->vrf_ifindex);
	if (wish->ipsec->count)
		add_input(batch, wish);
	add_output(batch, wish->conntrack);
}

// SPDX-License-Identifier: BSD-2-Clause
#include "act/reset_guard.h"

#include "act/nft_endpoints.h"
#include "common/array.h"

#include <netinet/tcp.h>
#include <string.h>

#define BEFORE_CONNTRACK (-310)
#define TCP_FLAGS_AT 13

/*
 * One that answers a segment of no known connection: refusals and aborts have the ACK flag too.
 * One with a priority has passed the datapath.
 */
static void add_reset_rule(struct nft_batch *batch)
{
	nft_add_rule(batch);
	nft_load_meta(batch, 0, NFT_META_L4PROTO);
	nft_if_equal(batch, &(uint8_t){ IPPROTO_TCP }, sizeof(uint8_t));
	nft_load_payload(batch, 0, NFT_PAYLOAD_TRANSPORT_HEADER, TCP_FLAGS_AT, sizeof(uint8_t));
	nft_if_equal(batch, &(uint8_t){ TH_RST }, sizeof(uint8_t));
	nft_load_meta(batch, 0, NFT_META_PRIORITY);
	nft_if_equal(batch, &(uint32_t){ 0 }, sizeof(uint32_t));
}

static void guard_against_host(struct nft_batch *batch, const struct version *version,
			       const struct network *network, bool backends)
{
	nft_add_chain(batch, "own_resets", NF_INET_LOCAL_OUT, BEFORE_CONNTRACK);
	/* The kernel's have no owner. Those of lbd have. */
	add_reset_rule(batch);
	nft_load_meta(batch, 0, NFT_META_SKUID);
	nft_unless_equal(batch, &(uint32_t){ UINT32_MAX }, sizeof(uint32_t));
	nft_verdict(batch, NF_ACCEPT);
	if (backends) {
		add_reset_rule(batch);
		nft_if_port_in(batch, offsetof(struct tcphdr, source), network->source_ports);
		nft_if_for(batch, version, IPPROTO_TCP, "backends");
		nft_verdict(batch, NF_DROP);
	}
	/* There it may well end a connection that the host has closed. */
	if (network->ranges_ephemeral) {
		add_reset_rule(batch);
		nft_if_port_in(batch, offsetof(struct tcphdr, source), network->ephemeral_ports);
		nft_verdict(batch, NF_ACCEPT);
	}
	add_reset_rule(batch);
	nft_if_from(batch, version, IPPROTO_TCP, "services");
	nft_verdict(batch, NF_DROP);
}

/*
 * Under br_netfilter, a bridge's prerouting hook comes before the datapath. A rule set that is
 * saved must load again, so a link goes by its name, and only by one that nft(8) can quote.
 */
static bool is_hooked(const struct interface *interface)
{
	return interface->balanced && !interface->spare &&
	       strcmp(interface->link->kind, "bridge") != 0 &&
	       !strpbrk(interface->link->name, "\"\\*");
}

/* See lb_on_reset(). */
static void guard_against_clients(struct nft_batch *batch, const struct version *version,
				  const struct network *network)
{
	nft_add_plain_chain(batch, "hooked");
	ARRAY_FOREACH(interface, network->interfaces, network->links.count) {
		char name[IF_NAMESIZE] = {};

		if (!is_hooked(interface))
			continue;
		memcpy(name, interface->link->name, strlen(interface->link->name));
		nft_add_rule(batch);
		nft_load_meta(batch, 0, NFT_META_IIFNAME);
		nft_if_equal(batch, name, sizeof(name));
		nft_verdict(batch, NF_DROP);
	}
	nft_add_chain(batch, "unseen_resets", NF_INET_PRE_ROUTING, BEFORE_CONNTRACK);
	add_reset_rule(batch);
	nft_if_for(batch, version, IPPROTO_TCP, "backends");
	nft_jump(batch, "hooked");
}

/* A reset for a backend on this host passes the stack once the datapath has translated it. */
void reset_guard_add(struct nft_batch *batch, const struct version *version,
		     const struct config *config, const struct network *network)
{
	bool backends = nft_add_backends(batch, version, "backends", config, network, false);

	guard_against_host(batch, version, network, backends);
	if (backends)
		guard_against_clients(batch, version, network);
}

// SPDX-License-Identifier: BSD-2-Clause
#include "act/nftables.h"

#include "act/nft_ipsec.h"
#include "act/nft_slow.h"
#include "act/reset_guard.h"
#include "observe/ruleset.h"
#include "common/array.h"
#include "common/net/firewall.h"

#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <netpacket/packet.h>

#include <linux/netfilter/nfnetlink.h>

#define DISCARD_PORT 9

/* How nft(8) numbers the types of keys, and joins them. */
#define TYPE_IPV4 7
#define TYPE_IPV6 8
#define TYPE_PROTOCOL 12
#define TYPE_PORT 13
#define TYPE_BITS 6

static const struct version versions[] = {
	{ NFPROTO_IPV4, TYPE_IPV4, 4, offsetof(struct iphdr, saddr), { 127, 0, 0, 1 } },
	{ NFPROTO_IPV6, TYPE_IPV6, 16, offsetof(struct ip6_hdr, ip6_src), { [15] = 1 } },
};

static bool is_of(const struct service_config *service, const struct version *version)
{
	return address_raw_size(&service->listen.address) == version->address_bytes;
}

/* Each part of a key fills whole registers. */
static void add_services(struct nft_batch *batch, const struct version *version,
			 const struct config *config)
{
	uint32_t bytes = version->address_bytes;

	nft_add_set(batch, "services",
		    (version->type << TYPE_BITS | TYPE_PROTOCOL) << TYPE_BITS | TYPE_PORT,
		    bytes + 2 * NFT_REG32_SIZE);
	ARRAY_FOREACH(service, config->services, config->service_count) {
		uint8_t key[sizeof(struct address) + 2UL * NFT_REG32_SIZE] = {};
		uint16_t port = htons(service->listen.port);

		if (!is_of(service, version))
			continue;
		memcpy(key, address_raw(&service->listen.address), bytes);
		key[bytes] = service->protocol;
		memcpy(&key[bytes + NFT_REG32_SIZE], &port, sizeof(port));
		nft_add_element(batch, key, bytes + 2 * NFT_REG32_SIZE);
	}
}

/* The addresses that are not the host's. Returns false, and makes no set, if there is none. */
static bool add_routed(struct nft_batch *batch, const struct version *version,
		       const struct config *config, const struct network *network)
{
	bool any = false;

	for (size_t i = 0; i < config->service_count; i++) {
		if (!is_of(&config->services[i], version) ||
		    network->service_routes[i].placement == LB_PLACED_LOCAL)
			continue;
		if (!any)
			nft_add_set(batch, "routed", version->type, version->address_bytes);
		nft_add_element(batch, address_raw(&config->services[i].listen.address),
				version->address_bytes);
		any = true;
	}
	return any;
}

static void mark_if_routed(struct nft_batch *batch, const struct version *version, uint32_t mark)
{
	nft_load_destination(batch, version);
	nft_if_in_set(batch, "routed");
	nft_load_meta(batch, 0, NFT_META_MARK);
	nft_bitwise(batch, &(uint32_t){ ~LB_LOCAL_MARK }, &mark, sizeof(mark));
	nft_store_meta(batch, NFT_META_MARK);
}

static bool has_unclaimed(const struct nftables_wish *wish)
{
	ARRAY_FOREACH(routes, wish->network->service_routes, wish->config->service_count) {
		if (routes->placement == LB_PLACED_ROUTED)
			return true;
	}
	return false;
}

/* Only routing sees the mark, so the firewall can neither be misled by it nor overwrite it. */
static void add_routing(struct nft_batch *batch, const struct version *version)
{
	nft_add_chain(batch, "add_mark", NF_INET_PRE_ROUTING, NFT_LAST);
	nft_add_rule(batch);
	mark_if_routed(batch, version, 0);
	nft_add_tagged_rule(batch, 0);
	mark_if_routed(batch, version, LB_LOCAL_MARK);

	nft_add_chain(batch, "remove_mark", NF_INET_LOCAL_IN, NFT_FIRST + 1);
	nft_add_tagged_rule(batch, 0);
	mark_if_routed(batch, version, 0);
}

/* The host's answer to a reply that is too big for the slow way must meet the datapath. */
static void add_too_big(struct nft_batch *batch, const struct version *version)
{
	bool ipv6 = version->family == NFPROTO_IPV6;

	nft_add_route_chain(batch, "too_big", NFT_LAST);
	nft_add_rule(batch);
	nft_if_protocol(batch, ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP);
	nft_load_payload(batch, 0, NFT_PAYLOAD_TRANSPORT_HEADER, 0, sizeof(uint8_t));
	nft_if_equal(batch, &(uint8_t){ ipv6 ? ICMP6_PACKET_TOO_BIG : ICMP_DEST_UNREACH },
		     sizeof(uint8_t));
	mark_if_routed(batch, version, LB_LOCAL_MARK);
}

static void if_for_service(struct nft_batch *batch, const struct version *version)
{
	int words = (int)version->address_bytes / NFT_REG32_SIZE;

	nft_load_destination(batch, version);
	nft_load_meta(batch, words, NFT_META_L4PROTO);
	nft_load_payload(batch, words + 1, NFT_PAYLOAD_TRANSPORT_HEADER,
			 offsetof(struct udphdr, dest), sizeof(uint16_t));
	nft_if_in_set(batch, "services");
}

static void add_undisguising(struct nft_batch *batch, const struct version *version,
			     const struct nftables_wish *wish)
{
	nft_add_chain(batch, "undisguise", NF_INET_PRE_ROUTING, NFT_FIRST);
	if (ipsec_has_transport(wish->ipsec)) {
		nft_ipsec_add_decrypted_rule(batch);
		if_for_service(batch, version);
		nft_tag(batch, LB_TAG_DECRYPTED | LB_TAG_COVERED | LB_TAG_TRACKED);
	}
	nft_add_tagged_rule(batch, 0);
	nft_load_value(batch, 0, &(uint8_t){ PACKET_HOST }, sizeof(uint8_t));
	nft_store_meta(batch, NFT_META_PKTTYPE);
}

static void add_admission(struct nft_batch *batch, const struct version *version,
			  const struct nftables_wish *wish, bool routed)
{
	nft_add_chain(batch, "admit", NF_INET_LOCAL_IN,
		      wish->before_ipvs ? RULESET_BEFORE_IPVS : NFT_LAST);
	nft_drop_looping(batch);
	nft_ipsec_check(batch, wish->ipsec);
	nft_add_tagged_rule(batch, LB_TAG_KNOWN);
	nft_jump(batch, "passed");

	/* A packet that the firewall has redirected is no longer ours. */
	nft_add_tagged_rule(batch, 0);
	if_for_service(batch, version);
	nft_jump(batch, "passed");
	if (!routed)
		return;
	nft_add_tagged_rule(batch, LB_TAG_UNSERVED);
	nft_load_destination(batch, version);
	nft_if_in_set(batch, "routed");
	nft_jump(batch, "passed");
}

/*
 * No packet enters this chain. Its rule only makes the kernel join fragments before routing, as
 * connection tracking does. A datagram that is joined later has no copy that could be sent.
 */
static void add_reassembly(struct nft_batch *batch)
{
	nft_add_plain_chain(batch, "reassemble");
	nft_add_rule(batch);
	nft_load_meta(batch, 0, NFT_META_L4PROTO);
	nft_if_equal(batch, &(uint8_t){ IPPROTO_UDP }, sizeof(uint8_t));
	nft_load_value(batch, 0, &(uint16_t){ htons(DISCARD_PORT) }, sizeof(uint16_t));
	nft_tproxy(batch);
}

/* A `protocol` of 0 stands for any. */
static bool has_services(const struct config *config, const struct version *version,
			 uint8_t protocol)
{
	ARRAY_FOREACH(service, config->services, config->service_count) {
		if (is_of(service, version) && (!protocol || service->protocol == protocol))
			return true;
	}
	return false;
}

static void add_table(struct nft_batch *batch, const struct version *version,
		      const struct nftables_wish *wish)
{
	const struct config *config = wish->config;

	nft_add_table(batch);
	add_services(batch, version, config);

	nft_add_tagging(batch, version);
	nft_ipsec_add_policies(batch, version, wish->ipsec);
	nft_slow_add_chains(batch, version, wish);
	add_undisguising(batch, version, wish);

	bool routed = add_routed(batch, version, config, wish->network);

	if (routed && has_unclaimed(wish))
		add_routing(batch, version);
	if (routed && wish->slow)
		add_too_big(batch, version);
	add_admission(batch, version, wish, routed);
	if (has_services(config, version, IPPROTO_UDP))
		add_reassembly(batch);
	reset_guard_add(batch, config, wish->network);
}

/* The generation of the rule set is in the header, which is left out. */
static int mix_reply(struct nlmsghdr *reply, void *context)
{
	const uint8_t *bytes = (const uint8_t *)nlmsg_attrdata(reply, sizeof(struct nfgenmsg));
	uint64_t *fingerprint = context;

	for (int i = 0; i < nlmsg_attrlen(reply, sizeof(struct nfgenmsg)); i++)
		*fingerprint = lb_mix(*fingerprint + bytes[i] + 1);
	return 0;
}

static int ask(struct netlink *netfilter, const struct version *version, int type, int flags,
	       uint64_t *fingerprint)
{
	const struct nfgenmsg header = { .nfgen_family = version->family };

	nla_put_string(netlink_request(netfilter, NFNL_SUBSYS_NFTABLES << 8 | type, flags, &header,
				       sizeof(header)),
		       NFTA_TABLE_NAME, FIREWALL_LBD_TABLE);
	return netlink_ask(netfilter, mix_reply, fingerprint);
}

/* Of the tables and their rules, handles included. 0 if there is none. */
static uint64_t fingerprint_of(struct netlink *netfilter)
{
	uint64_t fingerprint = 0;

	ARRAY_FOREACH(version, &versions[0], ARRAY_SIZE(versions)) {
		if (ask(netfilter, version, NFT_MSG_GETTABLE, 0, &fingerprint) == 0)
			ask(netfilter, version, NFT_MSG_GETRULE, NLM_F_DUMP, &fingerprint);
	}
	return fingerprint;
}

/* With no wish, the transaction only deletes. */
static int compose(struct nft_batch *batch, const struct nftables_wish *wish, struct error *error)
{
	if (nft_batch_begin(batch, FIREWALL_LBD_TABLE) < 0)
		return error_no_memory(error);
	ARRAY_FOREACH(version, &versions[0], ARRAY_SIZE(versions)) {
		batch->family = version->family;
		nft_delete_table(batch);
		if (wish && has_services(wish->config, version, 0))
			add_table(batch, version, wish);
	}
	return nft_batch_finish(batch) < 0 ? error_no_memory(error) : 0;
}

int nftables_sync(struct nftables *nftables, struct netlink *netfilter,
		  const struct nftables_wish *wish, struct error *error)
{
	CLEAR(nft_batch_clear) struct nft_batch batch = {};

	if (compose(&batch, wish, error) < 0)
		return -ENOMEM;
	if (nftables->batch && batch.size == nftables->bytes &&
	    memcmp(batch.bytes, nftables->batch, batch.size) == 0)
		return 0;

	int result = netlink_send(netfilter, batch.bytes, batch.size);

	if (result < 0)
		return netlink_error(
			netfilter, error, result,
			"cannot make the nftables table " FIREWALL_LBD_TABLE
			", which needs nf_tables with dup and tproxy (firewall = bypass does without)");
	free(nftables->batch);
	*nftables = (struct nftables){ TAKE(batch.bytes), batch.size, fingerprint_of(netfilter) };
	return 0;
}

/* A flush may have come even before the first fingerprint. */
bool nftables_tampered(const struct nftables *nftables, struct netlink *netfilter)
{
	return nftables->batch &&
	       (!nftables->fingerprint || fingerprint_of(netfilter) != nftables->fingerprint);
}

void nftables_forget(struct nftables *nftables)
{
	free(nftables->batch);
	*nftables = (struct nftables){};
}

int nftables_remove(struct error *error)
{
	struct error ignored; /* a kernel with no nftables has no tables */
	CLEANUP(netlink_close)
	struct netlink *netfilter = netlink_open(NETLINK_NETFILTER, &ignored);
	CLEAR(nft_batch_clear) struct nft_batch batch = {};

	if (!netfilter || !fingerprint_of(netfilter))
		return 0;
	return compose(&batch, NULL, error)
		       ?: netlink_error(netfilter, error,
					netlink_send(netfilter, batch.bytes, batch.size),
					"cannot remove the nftables table " FIREWALL_LBD_TABLE);
}

// SPDX-License-Identifier: BSD-2-Clause
#include "act/nftables.h"

#include "act/nft_endpoints.h"
#include "act/nft_ipsec.h"
#include "act/nft_slow.h"
#include "act/nft_tally.h"
#include "act/reset_guard.h"
#include "common/array.h"
#include "common/net/firewall.h"

#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <netpacket/packet.h>

#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_conntrack_tuple_common.h>
#include <linux/netfilter/nfnetlink.h>

#define DISCARD_PORT 9

/* How nft(8) numbers the types of keys. */
#define TYPE_IPV4 7
#define TYPE_IPV6 8

static const struct version versions[] = {
	{ NFPROTO_IPV4, TYPE_IPV4, 4, offsetof(struct iphdr, saddr), { 127, 0, 0, 1 } },
	{ NFPROTO_IPV6, TYPE_IPV6, 16, offsetof(struct ip6_hdr, ip6_src), { [15] = 1 } },
};

/* The addresses that are not the host's. Returns false, and makes no set, if there is none. */
static bool add_routed(struct nft_batch *batch, const struct version *version,
		       const struct network *network)
{
	bool any = false;

	ARRAY_FOREACH(listener, network->listeners, network->listener_count) {
		if (!nft_is_of(version, &listener->address) ||
		    listener->placement == LB_PLACED_LOCAL)
			continue;
		if (!any)
			nft_add_set(batch, "routed", version->type, version->address_bytes);
		nft_add_element(batch, address_raw(&listener->address), NULL,
				version->address_bytes);
		any = true;
	}
	return any;
}

static void if_routed(struct nft_batch *batch, const struct version *version)
{
	nft_load_destination(batch, version);
	nft_if_in_set(batch, "routed");
}

static void mark_if_routed(struct nft_batch *batch, const struct version *version, uint32_t mark)
{
	if_routed(batch, version);
	nft_load_meta(batch, 0, NFT_META_MARK);
	nft_bitwise(batch, &(uint32_t){ ~LB_LOCAL_MARK }, &mark, sizeof(mark));
	nft_store_meta(batch, NFT_META_MARK);
}

static bool has_unclaimed(const struct nftables_wish *wish)
{
	ARRAY_FOREACH(listener, wish->network->listeners, wish->network->listener_count) {
		if (listener->placement == LB_PLACED_ROUTED)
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

static void store_type(struct nft_batch *batch, uint8_t type)
{
	nft_load_value(batch, 0, &type, sizeof(type));
	nft_store_meta(batch, NFT_META_PKTTYPE);
}

static void add_undisguising(struct nft_batch *batch, const struct version *version,
			     const struct nftables_wish *wish)
{
	nft_add_chain(batch, "undisguise", NF_INET_PRE_ROUTING, NFT_FIRST);
	/* Within a range, what is for a socket may answer one of the host's own connections. */
	if (ipsec_has_transport(wish->ipsec) && wish->network->ranges_ephemeral) {
		nft_ipsec_add_decrypted_rule(batch);
		nft_if_port_in(batch, offsetof(struct udphdr, dest),
			       wish->network->ephemeral_ports);
		nft_if_socket(batch);
		nft_verdict(batch, NF_ACCEPT);
	}
	if (ipsec_has_transport(wish->ipsec)) {
		ARRAY_FOREACH(protocol, nft_protocols, NFT_PROTOCOL_COUNT) {
			nft_ipsec_add_decrypted_rule(batch);
			nft_if_for(batch, version, *protocol, "services");
			nft_tag(batch, LB_TAG_DECRYPTED | LB_TAG_COVERED | LB_TAG_TRACKED);
		}
	}
	nft_add_tagged_rule(batch, 0);
	store_type(batch, PACKET_HOST);
}

static void add_lost_rule(struct nft_batch *batch)
{
	nft_add_rule(batch);
	nft_unless_tagged(batch);
}

static void add_retagging(struct nft_batch *batch, const char *name, uint32_t hook)
{
	nft_add_chain(batch, name, hook, NFT_LAST - 2);
	nft_add_rule(batch);
	nft_load_meta(batch, 0, NFT_META_PKTTYPE);
	nft_if_equal(batch, &(uint8_t){ PACKET_OTHERHOST }, sizeof(uint8_t));
	nft_jump(batch, "retag");
}

/*
 * Where a rule may overwrite the priority, a tagged packet gets a type that no other has there. A
 * lost tag is replaced by one that asks for every check that the packet may have needed. Only the
 * prerouting hook can set a type, so one for the input hook keeps it, unless it was redirected.
 */
static void add_shielding(struct nft_batch *batch, const struct version *version,
			  const struct nftables_wish *wish, bool routed)
{
	const uint32_t tag = LB_TAG | LB_TAG_LOST | LB_TAG_COVERED;

	nft_add_chain(batch, "shield", NF_INET_PRE_ROUTING, NFT_AFTER_REASSEMBLY + 1);
	nft_add_tagged_rule(batch, 0);
	store_type(batch, PACKET_OTHERHOST);

	nft_add_services(batch, version, "direct", wish->config, wish->network, true);
	nft_add_plain_chain(batch, "retag");
	ARRAY_FOREACH(protocol, nft_protocols, NFT_PROTOCOL_COUNT) {
		add_lost_rule(batch);
		nft_if_for(batch, version, *protocol, "direct");
		nft_store_number(batch, NFT_META_PRIORITY, tag | LB_TAG_DIRECT);
	}
	ARRAY_FOREACH(protocol, nft_protocols, NFT_PROTOCOL_COUNT) {
		add_lost_rule(batch);
		nft_if_for(batch, version, *protocol, "services");
		nft_store_number(batch, NFT_META_PRIORITY, tag | LB_TAG_TRACKED);
	}
	add_lost_rule(batch);
	nft_store_number(batch, NFT_META_PRIORITY, tag | LB_TAG_UNSERVED);

	add_retagging(batch, "unshield", NF_INET_PRE_ROUTING);
	if (wish->shields_input) {
		ARRAY_FOREACH(protocol, nft_protocols, NFT_PROTOCOL_COUNT) {
			nft_add_rule(batch);
			nft_if_for(batch, version, *protocol, "services");
			nft_verdict(batch, NF_ACCEPT);
		}
	}
	if (wish->shields_input && routed) {
		nft_add_rule(batch);
		if_routed(batch, version);
		nft_verdict(batch, NF_ACCEPT);
	}
	nft_add_tagged_rule(batch, 0);
	store_type(batch, PACKET_HOST);
	if (wish->shields_input)
		add_retagging(batch, "retag_input", NF_INET_LOCAL_IN);
}

/*
 * The copy passes the user's output and postrouting chains, so it is known by where it goes. A rule
 * that changes its mark or DSCP has it routed anew, and one for a routed address is steered back.
 */
static void add_way_back(struct nft_batch *batch, const struct version *version,
			 const struct nftables_wish *wish, bool routed)
{
	bool steers = routed && has_unclaimed(wish) && !wish->vrf_ifindex;

	if (steers) {
		nft_add_route_chain(batch, "steer_copy", NFT_LAST);
		nft_add_rule(batch);
		nft_if_loopback(batch, NFT_META_OIF);
		mark_if_routed(batch, version, LB_LOCAL_MARK);
	}
	nft_add_plain_chain(batch, "retag_copy");
	add_lost_rule(batch);
	nft_store_number(batch, NFT_META_PRIORITY, LB_TAG | LB_TAG_LOST);
	if (steers) {
		nft_add_rule(batch);
		mark_if_routed(batch, version, 0);
	}
	nft_add_rule(batch);
	nft_tally(batch, NFT_TALLY_COPIES, true);
	nft_add_rule(batch);
	nft_verdict(batch, NF_ACCEPT);

	nft_add_plain_chain(batch, "copy");
	ARRAY_FOREACH(protocol, nft_protocols, NFT_PROTOCOL_COUNT) {
		nft_add_rule(batch);
		nft_if_for(batch, version, *protocol, "services");
		nft_jump(batch, "retag_copy");
	}
	if (routed) {
		nft_add_rule(batch);
		if_routed(batch, version);
		nft_jump(batch, "retag_copy");
	}
	/* Under IPsec, a backend's reply is copied too. */
	if (wish->ipsec->count)
		nft_add_rule(batch);
	else
		nft_add_tagged_rule(batch, 0);
	nft_jump(batch, "retag_copy");

	/* The host's own packets come by no interface. */
	nft_add_chain(batch, "way_back", NF_INET_POST_ROUTING, NFT_LAST);
	nft_add_rule(batch);
	nft_if_loopback(batch, NFT_META_IIF);
	nft_if_loopback(batch, NFT_META_OIF);
	nft_jump(batch, "copy");
}

/* The datapath has left it to the host. A saved rule set must load, so a link goes by its name. */
static void add_redirection(struct nft_batch *batch, const struct version *version,
			    const struct nftables_wish *wish)
{
	const struct network *network = wish->network;

	nft_add_plain_chain(batch, "redirected");
	ARRAY_FOREACH(interface, network->interfaces, network->links.count) {
		char name[IF_NAMESIZE] = {};

		if (!interface->balanced || interface->spare || interface->replies_only ||
		    interface->loopback || strpbrk(interface->link->name, "\"\\*"))
			continue;
		memcpy(name, interface->link->name, strlen(interface->link->name));
		nft_add_rule(batch);
		nft_load_meta(batch, 0, NFT_META_IIFNAME);
		nft_if_equal(batch, name, sizeof(name));
		if (wish->shields_input)
			store_type(batch, PACKET_OTHERHOST);
		nft_tag(batch, LB_TAG_DECRYPTED | LB_TAG_COVERED | LB_TAG_TRACKED);
	}
	nft_add_chain(batch, "take_redirected", NF_INET_PRE_ROUTING, NFT_LAST - 3);
	ARRAY_FOREACH(protocol, nft_protocols, NFT_PROTOCOL_COUNT) {
		nft_add_rule(batch);
		nft_if_for(batch, version, *protocol, "services");
		nft_load_conntrack(batch, NFT_CT_STATUS);
		nft_bitwise(batch, &(uint32_t){ IPS_DST_NAT }, &(uint32_t){ 0 }, sizeof(uint32_t));
		nft_unless_equal(batch, &(uint32_t){ 0 }, sizeof(uint32_t));
		/* A reply to the host may be for a port in a service's range. */
		nft_load_conntrack(batch, NFT_CT_DIRECTION);
		nft_if_equal(batch, &(uint8_t){ IP_CT_DIR_ORIGINAL }, sizeof(uint8_t));
		nft_jump(batch, "redirected");
	}
}

/* Tallies clients' first packets for a backend on this host, before the firewall or behind it. */
static void add_own_tally(struct nft_batch *batch, const struct version *version, bool behind)
{
	const char *chain = behind ? "own_out" : "own_in";

	nft_add_plain_chain(batch, chain);
	/* A health check comes from the backend's address. */
	ARRAY_FOREACH(protocol, nft_protocols, NFT_PROTOCOL_COUNT) {
		nft_add_rule(batch);
		nft_if_from_host_of(batch, version, *protocol, "own_backends");
		nft_verdict(batch, NFT_RETURN);
	}
	nft_add_rule(batch);
	nft_if_protocol(batch, IPPROTO_TCP);
	nft_load_payload(batch, 0, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, th_flags),
			 sizeof(uint8_t));
	nft_bitwise(batch, &(uint8_t){ TH_SYN }, &(uint8_t){ 0 }, sizeof(uint8_t));
	nft_if_equal(batch, &(uint8_t){ 0 }, sizeof(uint8_t));
	nft_verdict(batch, NFT_RETURN);
	nft_add_rule(batch);
	nft_tally(batch, NFT_TALLY_OWN, behind);

	nft_add_chain(batch, behind ? "own_behind" : "own_before",
		      behind ? NF_INET_LOCAL_IN : NF_INET_PRE_ROUTING,
		      behind ? NFT_LAST - 1 : NFT_FIRST + 1);
	ARRAY_FOREACH(protocol, nft_protocols, NFT_PROTOCOL_COUNT) {
		nft_add_rule(batch);
		nft_if_loopback(batch, NFT_META_IIF);
		nft_if_for(batch, version, *protocol, "own_backends");
		nft_jump(batch, chain);
	}
}

static void add_admission(struct nft_batch *batch, const struct version *version,
			  const struct nftables_wish *wish, bool routed)
{
	nft_add_chain(batch, "admit", NF_INET_LOCAL_IN, NFT_LAST);
	nft_drop_looping(batch);
	nft_ipsec_check(batch, wish->ipsec);
	nft_add_tagged_rule(batch, LB_TAG_KNOWN);
	nft_jump(batch, "passed");

	/* A packet that the firewall has redirected is no longer ours. */
	ARRAY_FOREACH(protocol, nft_protocols, NFT_PROTOCOL_COUNT) {
		nft_add_tagged_rule(batch, 0);
		nft_if_for(batch, version, *protocol, "services");
		nft_jump(batch, "passed");
	}
	if (!routed)
		return;
	nft_add_tagged_rule(batch, LB_TAG_UNSERVED);
	if_routed(batch, version);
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
static bool is_served(const struct nftables_wish *wish, const struct version *version,
		      uint8_t protocol)
{
	return network_serves(wish->network, wish->config,
			      version->family == NFPROTO_IPV4 ? AF_INET : AF_INET6, protocol);
}

static void add_table(struct nft_batch *batch, const struct version *version,
		      const struct nftables_wish *wish)
{
	const struct config *config = wish->config;

	nft_add_table(batch);
	nft_add_services(batch, version, "services", config, wish->network, false);

	nft_add_tagging(batch, version);
	nft_add_tallies(batch);
	nft_ipsec_add_policies(batch, version, wish->ipsec);
	nft_slow_add_chains(batch, version, wish);
	add_undisguising(batch, version, wish);

	bool routed = add_routed(batch, version, wish->network);

	if (routed && has_unclaimed(wish))
		add_routing(batch, version);
	if (wish->shields)
		add_shielding(batch, version, wish, routed);
	if (wish->redirects)
		add_redirection(batch, version, wish);
	add_way_back(batch, version, wish, routed);
	if (nft_add_backends(batch, version, "own_backends", config, wish->network, true)) {
		add_own_tally(batch, version, false);
		add_own_tally(batch, version, true);
	}
	if (routed && wish->slow)
		add_too_big(batch, version);
	add_admission(batch, version, wish, routed);
	if (is_served(wish, version, IPPROTO_UDP))
		add_reassembly(batch);
	reset_guard_add(batch, version, config, wish->network);
}

/* The generation of the rule set is in the header, which is left out. */
static int mix_reply(struct nlmsghdr *reply, void *context)
{
	const uint8_t *bytes = (const uint8_t *)nlmsg_attrdata(reply, sizeof(struct nfgenmsg));
	uint64_t *fingerprint = context;

	if (nft_is_tally(reply))
		return 0;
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
		if (wish && is_served(wish, version, 0))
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

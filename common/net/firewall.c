// SPDX-License-Identifier: BSD-2-Clause
#include "common/net/firewall.h"

#include "common/net/route.h"
#include "common/text.h"

#include <arpa/inet.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <string.h>

#define TABLE_NAMES_MAX_BYTES 4096

static const char *const family_names[NFPROTO_NUMPROTO] = {
	[NFPROTO_INET] = "inet",
	[NFPROTO_IPV4] = "ip",
	[NFPROTO_IPV6] = "ip6",
};

static bool holds(struct nlattr *attribute, uint32_t value)
{
	return attribute && ntohl(nla_get_u32(attribute)) == value;
}

struct search {
	char *place;
	int suspicion; /* of the chain in place */
};

/* 0 for a chain that cannot stop a forwarded packet. A masquerade does: no reply would undo it. */
static int suspicion_of(struct nlattr **chain)
{
	struct nlattr *hook = chain[NFTA_CHAIN_HOOK];
	struct nlattr *number = nla_find(nla_data(hook), nla_len(hook), NFTA_HOOK_HOOKNUM);
	bool drops = holds(chain[NFTA_CHAIN_POLICY], NF_DROP);

	if (!drops && holds(chain[NFTA_CHAIN_USE], 0))
		return 0;
	if (holds(number, NF_INET_FORWARD))
		return drops ? 4 : 3;
	if (holds(number, NF_INET_POST_ROUTING))
		return 2;
	return holds(number, NF_INET_PRE_ROUTING);
}

static int read_chain(struct nl_msg *message, void *context)
{
	const struct nfgenmsg *header = nlmsg_data(nlmsg_hdr(message));
	struct nlattr *chain[NFTA_CHAIN_MAX + 1];
	struct search *search = context;

	if (nlmsg_parse(nlmsg_hdr(message), sizeof(*header), chain, NFTA_CHAIN_MAX, NULL) < 0 ||
	    header->nfgen_family >= NFPROTO_NUMPROTO || !family_names[header->nfgen_family] ||
	    !chain[NFTA_CHAIN_HOOK] || !chain[NFTA_CHAIN_TABLE] || !chain[NFTA_CHAIN_NAME])
		return NL_OK;

	int suspicion = suspicion_of(chain);

	if (suspicion > search->suspicion) {
		search->suspicion = suspicion;
		snprintf(search->place, FIREWALL_PLACE_SIZE, "chain %s %s %s",
			 family_names[header->nfgen_family],
			 nla_get_string(chain[NFTA_CHAIN_TABLE]),
			 nla_get_string(chain[NFTA_CHAIN_NAME]));
	}
	return NL_OK;
}

static void search_nftables(char *place)
{
	CLEANUP(nl_socket_free) struct nl_sock *socket = nl_socket_alloc();
	struct nfgenmsg every_family = { .version = NFNETLINK_V0 };
	struct search search = { .place = place };

	if (socket && nl_connect(socket, NETLINK_NETFILTER) == 0 &&
	    nl_socket_modify_cb(socket, NL_CB_VALID, NL_CB_CUSTOM, read_chain, &search) == 0 &&
	    nl_send_simple(socket, NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_GETCHAIN, NLM_F_DUMP,
			   &every_family, sizeof(every_family)) >= 0)
		nl_recvmsgs_default(socket);
}

/* Its rules are not read: a table is there only once someone has used it. */
static void search_legacy(const char *path, const char *command, char *place)
{
	struct error ignored;
	CLEANUP(free) char *tables = text_read_file(path, TABLE_NAMES_MAX_BYTES, &ignored);

	if (!*place && tables && strstr(tables, "filter\n"))
		snprintf(place, FIREWALL_PLACE_SIZE, "the FORWARD chain of %s", command);
	if (!*place && tables && strstr(tables, "nat\n"))
		snprintf(place, FIREWALL_PLACE_SIZE, "the nat table of %s", command);
}

bool firewall_filters_forwarding(char place[FIREWALL_PLACE_SIZE])
{
	*place = '\0';
	search_nftables(place);
	search_legacy("/proc/self/net/ip_tables_names", "iptables-legacy", place);
	search_legacy("/proc/self/net/ip6_tables_names", "ip6tables-legacy", place);
	return *place;
}

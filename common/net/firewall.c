// SPDX-License-Identifier: BSD-2-Clause
#include "common/net/firewall.h"

#include "common/net/netlink.h"
#include "common/sysfs.h"

#include <arpa/inet.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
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

static int read_chain(struct nlmsghdr *reply, void *context)
{
	const struct nfgenmsg *header = nlmsg_data(reply);
	struct nlattr *chain[NFTA_CHAIN_MAX + 1];
	struct search *search = context;

	if (nlmsg_parse(reply, sizeof(*header), chain, NFTA_CHAIN_MAX, NULL) < 0 ||
	    header->nfgen_family >= NFPROTO_NUMPROTO || !family_names[header->nfgen_family] ||
	    !chain[NFTA_CHAIN_HOOK] || !chain[NFTA_CHAIN_TABLE] || !chain[NFTA_CHAIN_NAME] ||
	    nla_strcmp(chain[NFTA_CHAIN_TABLE], FIREWALL_LBD_TABLE) == 0)
		return 0;

	int suspicion = suspicion_of(chain);

	if (suspicion > search->suspicion) {
		search->suspicion = suspicion;
		snprintf(search->place, FIREWALL_PLACE_SIZE, "chain %s %s %s",
			 family_names[header->nfgen_family],
			 nla_get_string(chain[NFTA_CHAIN_TABLE]),
			 nla_get_string(chain[NFTA_CHAIN_NAME]));
	}
	return 0;
}

static void search_nftables(char *place)
{
	const struct nfgenmsg every_family = { .version = NFNETLINK_V0 };
	struct error ignored;
	CLEANUP(netlink_close) struct netlink *netlink = netlink_open(NETLINK_NETFILTER, &ignored);

	if (!netlink)
		return;
	netlink_request(netlink, NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_GETCHAIN, NLM_F_DUMP,
			&every_family, sizeof(every_family));
	netlink_ask(netlink, read_chain, &(struct search){ .place = place });
}

/* Its rules are not read: a table is there only once someone has used it. */
static void search_legacy(const char *family, char *place)
{
	char tables[TABLE_NAMES_MAX_BYTES];

	sysfs_read(tables, sizeof(tables), "/proc/self/net/%s_tables_names", family);
	if (!*place && strstr(tables, "filter"))
		snprintf(place, FIREWALL_PLACE_SIZE, "the FORWARD chain of %stables-legacy",
			 family);
	if (!*place && strstr(tables, "nat"))
		snprintf(place, FIREWALL_PLACE_SIZE, "the nat table of %stables-legacy", family);
}

bool firewall_filters_forwarding(char place[FIREWALL_PLACE_SIZE])
{
	*place = '\0';
	search_nftables(place);
	search_legacy("ip", place);
	search_legacy("ip6", place);
	return *place;
}

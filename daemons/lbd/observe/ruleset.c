// SPDX-License-Identifier: BSD-2-Clause
#include "observe/ruleset.h"

#include "common/sysfs.h"

#include <arpa/inet.h>
#include <net/if.h>

#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter_ipv4/ip_tables.h>

#define UFW_CHAIN "ufw-not-local"

static bool holds(struct nlattr *attribute, uint32_t value)
{
	return attribute && ntohl(nla_get_u32(attribute)) == value;
}

static int read_chain(struct nlmsghdr *reply, void *context)
{
	const struct nfgenmsg *header = nlmsg_data(reply);
	struct nlattr *chain[NFTA_CHAIN_MAX + 1];
	struct ruleset *ruleset = context;
	uint8_t family = header->nfgen_family;

	if (nlmsg_parse(reply, sizeof(*header), chain, NFTA_CHAIN_MAX, NULL) < 0 ||
	    !chain[NFTA_CHAIN_TABLE] || !chain[NFTA_CHAIN_NAME])
		return -EBADMSG;
	/* iptables leaves empty chains behind. */
	if (nla_strcmp(chain[NFTA_CHAIN_TABLE], FIREWALL_LBD_TABLE) == 0 ||
	    (holds(chain[NFTA_CHAIN_USE], 0) && !holds(chain[NFTA_CHAIN_POLICY], NF_DROP)))
		return 0;
	ruleset->ufw |= nla_strcmp(chain[NFTA_CHAIN_NAME], UFW_CHAIN) == 0;

	struct nlattr *nest = chain[NFTA_CHAIN_HOOK];
	struct nlattr *hook =
		nest ? nla_find(nla_data(nest), nla_len(nest), NFTA_HOOK_HOOKNUM) : NULL;

	if (family == NFPROTO_NETDEV)
		ruleset->at_ingress |= holds(hook, NF_NETDEV_INGRESS);
	if (family == NFPROTO_INET || family == NFPROTO_IPV4 || family == NFPROTO_IPV6) {
		ruleset->at_ingress |= holds(hook, NF_INET_INGRESS);
		ruleset->filters |=
			holds(hook, NF_INET_PRE_ROUTING) || holds(hook, NF_INET_LOCAL_IN);
	}
	ruleset->filters |= ruleset->at_ingress;
	return 0;
}

struct ruleset ruleset_of_nftables(struct netlink *netfilter)
{
	const struct nfgenmsg every_family = { .version = NFNETLINK_V0 };
	struct ruleset ruleset = {};

	netlink_request(netfilter, NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_GETCHAIN, NLM_F_DUMP,
			&every_family, sizeof(every_family));
	if (netlink_ask(netfilter, read_chain, &ruleset) < 0)
		ruleset.filters = ruleset.at_ingress = true;
	return ruleset;
}

/* Asking for a table makes it, so the caller has seen that there is one. */
static bool legacy_has_ufw(void)
{
	CLEANUP(close) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ipt_getinfo info = { .name = "filter" };
	socklen_t size = sizeof(info);

	if (fd < 0 || getsockopt(fd, IPPROTO_IP, IPT_SO_GET_INFO, &info, &size))
		return false;
	size = sizeof(struct ipt_get_entries) + info.size;

	CLEANUP(free) struct ipt_get_entries *entries = malloc(size);

	if (!entries)
		return false;
	*entries = (struct ipt_get_entries){ .name = "filter", .size = info.size };
	return !getsockopt(fd, IPPROTO_IP, IPT_SO_GET_ENTRIES, entries, &size) &&
	       memmem(entries->entrytable, info.size, UFW_CHAIN, sizeof(UFW_CHAIN));
}

/* A table is there only once someone has used it. */
struct ruleset ruleset_of_legacy(void)
{
	struct ruleset ruleset = {};

	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		char tables[256] = "";
		int result = sysfs_read(tables, sizeof(tables), "/proc/self/net/%s_tables_names",
					ipv6 ? "ip6" : "ip");

		ruleset.filters |= *tables || (result < 0 && result != -ENOENT);
		ruleset.ufw |= !ipv6 && strstr(tables, "filter") && legacy_has_ufw();
	}
	return ruleset;
}

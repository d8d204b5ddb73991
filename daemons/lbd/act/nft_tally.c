// SPDX-License-Identifier: BSD-2-Clause
#include "act/nft_tally.h"

#include "common/net/firewall.h"
#include "common/config/units.h"

#include <endian.h>

#include <linux/netfilter/nfnetlink.h>

#define LOST_PACKETS 3
/* A host that fails its check may get no more packets, and so could never recover. */
#define LOST_NS (30 * NS_PER_S)

static const struct {
	const char *chains[2], *fault;
} kinds[] = {
	[NFT_TALLY_COPIES] = { { "copies_made", "copies_back" },
			       "the firewall's output or postrouting hook keeps new flows from lbd: accept all that leaves by lo, as with \"oif lo accept\"" },
	[NFT_TALLY_OWN] = { { "own_sent", "own_taken" },
			    "the firewall keeps clients from the backends on this host: accept all that comes by lo, as with \"iif lo accept\"" },
};

void nft_add_tallies(struct nft_batch *batch)
{
	for (int i = 0; i < 2 * NFT_TALLY_KINDS; i++) {
		nft_add_plain_chain(batch, kinds[i / 2].chains[i % 2]);
		nft_add_rule(batch);
		nft_count(batch);
	}
}

void nft_tally(struct nft_batch *batch, enum nft_tally_kind kind, bool behind)
{
	nft_jump(batch, kinds[kind].chains[behind]);
}

bool nft_is_tally(struct nlmsghdr *reply)
{
	struct nlattr *chain = nlmsg_find_attr(reply, sizeof(struct nfgenmsg), NFTA_RULE_CHAIN);

	if (NFNL_MSG_TYPE(reply->nlmsg_type) != NFT_MSG_NEWRULE || !chain)
		return false;
	for (int i = 0; i < 2 * NFT_TALLY_KINDS; i++) {
		if (nla_strcmp(chain, kinds[i / 2].chains[i % 2]) == 0)
			return true;
	}
	return false;
}

static int read_counter(struct nlmsghdr *reply, void *packets)
{
	static const int path[] = { NFTA_LIST_ELEM, NFTA_EXPR_DATA, NFTA_COUNTER_PACKETS };
	struct nlattr *at = nlmsg_find_attr(reply, sizeof(struct nfgenmsg), NFTA_RULE_EXPRESSIONS);

	for (size_t i = 0; at && i < ARRAY_SIZE(path); i++)
		at = nla_find(nla_data(at), nla_len(at), path[i]);
	if (at && nla_len(at) == sizeof(uint64_t))
		*(uint64_t *)packets = be64toh(nla_get_u64(at));
	return 0;
}

/* 0 if there is no such table. */
static uint64_t count_of(struct netlink *netfilter, bool ipv6, const char *chain)
{
	const struct nfgenmsg header = { .nfgen_family = ipv6 ? NFPROTO_IPV6 : NFPROTO_IPV4 };
	struct nl_msg *request =
		netlink_request(netfilter, NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_GETRULE, NLM_F_DUMP,
				&header, sizeof(header));
	uint64_t packets = 0;

	nla_put_string(request, NFTA_RULE_TABLE, FIREWALL_LBD_TABLE);
	nla_put_string(request, NFTA_RULE_CHAIN, chain);
	netlink_ask(netfilter, read_counter, &packets);
	return packets;
}

int nft_tallies_check(struct nft_tallies *tallies, struct netlink *netfilter, uint64_t now_ns,
		      struct error *error)
{
	int result = 0;

	for (int i = 0; i < 2 * NFT_TALLY_KINDS; i++) {
		struct nft_tally *tally = &tallies->of[i % 2][i / 2];
		uint64_t before = count_of(netfilter, i % 2, kinds[i / 2].chains[0]);
		uint64_t behind = count_of(netfilter, i % 2, kinds[i / 2].chains[1]);

		if (behind != tally->behind || before < tally->before) {
			tally->lost = 0;
		} else if (before > tally->before) {
			tally->lost += before - tally->before;
			tally->lost_ns = now_ns;
		}
		tally->before = before;
		tally->behind = behind;
		if (tally->lost >= LOST_PACKETS && now_ns - tally->lost_ns < LOST_NS)
			result = error_set(error, EPROTO, "%s", kinds[i / 2].fault);
	}
	return result;
}

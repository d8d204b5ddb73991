// SPDX-License-Identifier: BSD-2-Clause
#include "observe/ipsec.h"

#include "common/array.h"

#include <linux/xfrm.h>

struct netlink *ipsec_monitor(void)
{
	struct error ignored;
	CLEANUP(netlink_close) struct netlink *netlink = netlink_open(NETLINK_XFRM, &ignored);

	if (!netlink || netlink_join(netlink, XFRMNLGRP_POLICY) ||
	    netlink_join(netlink, XFRMNLGRP_EXPIRE))
		return NULL;
	return TAKE(netlink);
}

static void read_templates(struct ipsec_policy *policy, struct nlattr *templates)
{
	const struct xfrm_user_tmpl *first = templates ? nla_data(templates) : NULL;

	ARRAY_FOREACH(template, first, nla_len(templates) / sizeof(*first)) {
		if (template->optional)
			continue;
		policy->forbids_clear = policy->transforms = true;
		policy->tunnel = template->mode != XFRM_MODE_TRANSPORT;
		policy->reqid = template->reqid;
		policy->spi = template->id.spi;
		policy->tunnel_source = address_from_raw(template->family, &template->saddr);
	}
}

static int add(struct ipsec_policies *policies, struct ipsec_policy policy)
{
	if (!array_append(&policies->items, &policies->count, sizeof(policy)))
		return -ENOMEM;
	policies->items[policies->count - 1] = policy;
	return 0;
}

/* The policies of an xfrm interface hold only for what is routed by it. */
static int read_policy(struct nlmsghdr *reply, void *policies)
{
	struct nlattr *found[XFRMA_MAX + 1];
	struct xfrm_userpolicy_info info;
	struct xfrm_mark mark = {};

	if (nlmsg_parse(reply, sizeof(info), found, XFRMA_MAX, NULL) < 0)
		return -EBADMSG;
	memcpy(&info, nlmsg_data(reply), sizeof(info));
	nla_memcpy(&mark, found[XFRMA_MARK], sizeof(mark));
	if ((info.dir != XFRM_POLICY_IN && info.dir != XFRM_POLICY_OUT) || found[XFRMA_IF_ID])
		return 0;

	const struct xfrm_selector *selector = &info.sel;
	const struct prefix ends[] = {
		{ address_from_raw(selector->family, &selector->saddr), selector->prefixlen_s },
		{ address_from_raw(selector->family, &selector->daddr), selector->prefixlen_d },
	};
	const uint16_t ports[] = { selector->sport_mask == UINT16_MAX ? ntohs(selector->sport) : 0,
				   selector->dport_mask == UINT16_MAX ? ntohs(selector->dport)
								      : 0 };
	bool out = info.dir == XFRM_POLICY_OUT;
	struct ipsec_policy policy = {
		ends[out],	 ends[!out],
		selector->proto, ports[out],
		ports[!out],	 mark.v,
		mark.m,		 info.priority,
		.outbound = out, .forbids_clear = info.action == XFRM_POLICY_BLOCK
	};

	if (!policy.forbids_clear)
		read_templates(&policy, found[XFRMA_TMPL]);
	/* What is not followed here widens a selector, which must never widen an exemption. */
	if (!policy.forbids_clear && (selector->ifindex || (selector->sport_mask && !ports[0]) ||
				      (selector->dport_mask && !ports[1])))
		return 0;
	return add(policies, policy);
}

/* "ip xfrm policy setdefault in block" */
static int read_defaults(struct nlmsghdr *reply, void *policies)
{
	const struct xfrm_userpolicy_default *defaults = nlmsg_data(reply);
	const int families[] = { AF_INET, AF_INET6 };
	int result = 0;

	for (int i = 0; i < 4 && !result; i++) {
		struct prefix any = { address_from_raw(families[i / 2], &in6addr_any), 0 };
		bool out = i % 2;

		if ((out ? defaults->out : defaults->in) == XFRM_USERPOLICY_BLOCK)
			result = add(policies, (struct ipsec_policy){
						       any, any, .priority = UINT32_MAX,
						       .outbound = out, .forbids_clear = true });
	}
	return result;
}

/* In a tie, the stricter comes first. */
static int compare_policies(const void *first, const void *second)
{
	const struct ipsec_policy *a = first, *b = second;

	if (a->priority != b->priority)
		return a->priority < b->priority ? -1 : 1;
	return b->forbids_clear - a->forbids_clear;
}

int ipsec_read(struct ipsec_policies *policies)
{
	struct error ignored;
	CLEANUP(netlink_close) struct netlink *netlink = netlink_open(NETLINK_XFRM, &ignored);
	const struct xfrm_userpolicy_default question = {};
	struct ipsec_policies found = {};
	bool forbids = false;

	if (!netlink)
		return -EIO;
	netlink_request(netlink, XFRM_MSG_GETPOLICY, NLM_F_DUMP, &question, 0);

	int result = netlink_ask(netlink, read_policy, &found);

	netlink_request(netlink, XFRM_MSG_GETDEFAULT, 0, &question, sizeof(question));
	result = result ?: netlink_ask(netlink, read_defaults, &found);
	ARRAY_FOREACH(policy, found.items, found.count)
		forbids |= policy->forbids_clear;
	if (result < 0) {
		free(found.items);
		return result;
	}
	if (forbids)
		qsort(found.items, found.count, sizeof(*found.items), compare_policies);
	free(policies->items);
	*policies = (struct ipsec_policies){ found.items, forbids ? found.count : 0 };
	return 0;
}

bool ipsec_has_transport(const struct ipsec_policies *policies)
{
	ARRAY_FOREACH(policy, policies->items, policies->count) {
		if (policy->transforms && !policy->tunnel)
			return true;
	}
	return false;
}

bool ipsec_covers(const struct ipsec_policy *policy, const struct listener *server)
{
	return (!policy->protocol || policy->protocol == server->protocol) &&
	       listener_has_port(server, policy->server_port) &&
	       prefix_holds(&policy->server, &server->address);
}

// SPDX-License-Identifier: BSD-2-Clause
#include "act/filters.h"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/tc_act/tc_mirred.h>
#include <string.h>

#include "bpf/suite.h"
#include "pipeline/attach.h"

/* How the names of our programs, and so of our filters, start. */
#define NAME_PREFIX "tcshape_"

static const struct attach_point places[FILTER_COUNT] = {
	[FILTER_EGRESS] = { .egress = true, .priority = SUITE_PRIORITY_SHAPE_CLASSIFY },
	[FILTER_REDIRECT] = { .priority = SUITE_PRIORITY_SHAPE_REDIRECT },
	[FILTER_INGRESS] = { .priority = SUITE_PRIORITY_SHAPE_CLASSIFY },
};

struct reading {
	struct filters *filters;
	bool egress;
};

static struct attach_point point_of(const struct link *link, enum filter filter)
{
	struct attach_point point = places[filter];

	point.ifindex = link->ifindex;
	return point;
}

static uint32_t parent_of(bool egress)
{
	return TC_H_MAKE(TC_H_CLSACT, egress ? TC_H_MIN_EGRESS : TC_H_MIN_INGRESS);
}

static void note_filter(struct filters *filters, enum filter filter, struct nlmsghdr *reply)
{
	const struct tcmsg *header = nlmsg_data(reply);
	struct nlattr *kind = nlmsg_find_attr(reply, sizeof(*header), TCA_KIND);
	struct nlattr *options = nlmsg_find_attr(reply, sizeof(*header), TCA_OPTIONS);
	struct nlattr *bpf[TCA_BPF_MAX + 1] = { 0 };

	if (kind && options && nla_strcmp(kind, "bpf") == 0)
		nla_parse_nested(bpf, TCA_BPF_MAX, options, NULL);
	if (bpf[TCA_BPF_ID] && bpf[TCA_BPF_NAME] &&
	    strncmp(nla_get_string(bpf[TCA_BPF_NAME]), NAME_PREFIX, strlen(NAME_PREFIX)) == 0) {
		filters->program_ids[filter] = nla_get_u32(bpf[TCA_BPF_ID]);
		filters->handles[filter] = header->tcm_handle;
	} else {
		filters->taken_priority = places[filter].priority;
	}
}

static int read_filter(struct nlmsghdr *reply, void *context)
{
	const struct reading *reading = context;
	const struct tcmsg *header = nlmsg_data(reply);
	struct nlattr *chain = nlmsg_find_attr(reply, sizeof(*header), TCA_CHAIN);

	/* Each priority starts with a heading, which has no handle. */
	if (!header->tcm_handle || (chain && nla_get_u32(chain)))
		return 0;
	for (enum filter filter = 0; filter < FILTER_COUNT; filter++)
		if (places[filter].egress == reading->egress &&
		    places[filter].priority == header->tcm_info >> 16)
			note_filter(reading->filters, filter, reply);
	return 0;
}

int filters_read(struct netlink *netlink, const struct link *link, struct filters *filters)
{
	int status = 0;

	*filters = (struct filters){ 0 };
	for (int egress = 0; egress <= 1 && !status; egress++) {
		const struct tcmsg header = { .tcm_ifindex = link->ifindex,
					      .tcm_parent = parent_of(egress) };

		netlink_request(netlink, RTM_GETTFILTER, NLM_F_DUMP, &header, sizeof(header));
		status = netlink_ask(netlink, read_filter, &(struct reading){ filters, egress });
	}
	return status;
}

int filters_count(const struct filters *filters)
{
	int count = 0;

	for (enum filter filter = 0; filter < FILTER_COUNT; filter++)
		count += filters->program_ids[filter] != 0;
	return count;
}

static void put_mirred(struct nl_msg *request, int ifb_index)
{
	const struct tc_mirred mirred = {
		.action = TC_ACT_STOLEN,
		.eaction = TCA_EGRESS_REDIR,
		.ifindex = ifb_index,
	};
	struct nlattr *actions = nla_nest_start(request, TCA_BPF_ACT);
	struct nlattr *first = nla_nest_start(request, 1);

	nla_put_string(request, TCA_ACT_KIND, "mirred");

	struct nlattr *options = nla_nest_start(request, TCA_ACT_OPTIONS);

	nla_put(request, TCA_MIRRED_PARMS, sizeof(mirred), &mirred);
	nla_nest_end(request, options);
	nla_nest_end(request, first);
	nla_nest_end(request, actions);
}

/*
 * attach_tc() cannot add an action. This filter takes the handle that attach_tc() gave the egress
 * filter, which makes it one of the suite's.
 */
static int attach_redirect(struct netlink *netlink, const struct link *link, int ifb_index,
			   int program_fd)
{
	struct filters now;
	int status = filters_read(netlink, link, &now);

	if (status)
		return status;

	const struct tcmsg header = {
		.tcm_ifindex = link->ifindex,
		.tcm_parent = parent_of(false),
		.tcm_handle = now.handles[FILTER_REDIRECT] ?: now.handles[FILTER_EGRESS],
		.tcm_info = TC_H_MAKE(places[FILTER_REDIRECT].priority << 16, htons(ETH_P_ALL)),
	};
	struct nl_msg *request = netlink_request(
		netlink, RTM_NEWTFILTER, NLM_F_CREATE | NLM_F_REPLACE, &header, sizeof(header));

	nla_put_string(request, TCA_KIND, "bpf");

	struct nlattr *options = nla_nest_start(request, TCA_OPTIONS);

	nla_put_u32(request, TCA_BPF_FD, program_fd);
	nla_put_string(request, TCA_BPF_NAME, NAME_PREFIX "to_ifb");
	put_mirred(request, ifb_index);
	nla_nest_end(request, options);
	return netlink_commit(netlink);
}

int filters_attach(struct netlink *netlink, const struct link *link, int ifb_index,
		   const int program_fds[FILTER_COUNT], struct error *error)
{
	for (enum filter filter = 0; filter < FILTER_COUNT; filter++) {
		const struct attach_point point = point_of(link, filter);
		bool redirect = filter == FILTER_REDIRECT;
		int status =
			redirect ? attach_redirect(netlink, link, ifb_index, program_fds[filter])
				 : attach_tc(&point, program_fds[filter]);

		if (status && redirect)
			return netlink_error(netlink, error, status, "cannot attach a filter to %s",
					     link->name);
		if (status)
			return error_set(error, status, "cannot attach a filter to %s: %s",
					 link->name, attach_strerror(status));
	}
	return 0;
}

int filters_detach(const struct link *link, const struct filters *filters, struct error *error)
{
	for (int filter = FILTER_COUNT - 1; filter >= 0; filter--) {
		const struct attach_point point = point_of(link, filter);
		int status = filters->program_ids[filter] ? attach_tc_remove(&point) : 0;

		if (status)
			return error_set(error, status, "cannot remove a filter from %s: %s",
					 link->name, attach_strerror(status));
	}
	return 0;
}

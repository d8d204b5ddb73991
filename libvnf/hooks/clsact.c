// SPDX-License-Identifier: BSD-2-Clause
/*
 * The suite's clsact filters, which are known by their handle. The handle also says whether the
 * suite made the qdisc, so no state is kept anywhere else.
 */
#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/rtnetlink.h>
#include <linux/tc_act/tc_mirred.h>

#include "hooks/internal.h"

/* Stored format: a later release must still know filters by these. */
#define HANDLE_IN_THEIR_CLSACT 0x766e6600
#define HANDLE_IN_OUR_CLSACT 0x766e6601
#define RECORD_CHAIN 0x766e66

struct filter {
	uint32_t chain, priority, handle, program_id;
	bool of_suite;
};

/* An interface's clsact as a whole. */
struct qdisc {
	int ifindex;
	bool exists, is_clsact, suite_made_it;
	unsigned int filters;
};

static uint32_t parent_of(uint32_t type)
{
	return TC_H_MAKE(TC_H_CLSACT, type == VNF_HOOK_EGRESS ? TC_H_MIN_EGRESS : TC_H_MIN_INGRESS);
}

static struct nlattr *attribute(struct nl_msg *reply, int type)
{
	return nlmsg_find_attr(nlmsg_hdr(reply), sizeof(struct tcmsg), type);
}

static bool has_kind(struct nl_msg *reply, const char *kind)
{
	return attribute(reply, TCA_KIND) && nla_strcmp(attribute(reply, TCA_KIND), kind) == 0;
}

/* Returns false for the heading that starts each priority of bpf filters. */
static bool parse_filter(struct nl_msg *reply, struct filter *filter)
{
	const struct tcmsg *header = nlmsg_data(nlmsg_hdr(reply));
	struct nlattr *options = attribute(reply, TCA_OPTIONS);
	bool is_bpf = has_kind(reply, "bpf");

	*filter =
		(struct filter){ .priority = header->tcm_info >> 16, .handle = header->tcm_handle };
	filter->of_suite = is_bpf && options &&
			   (filter->handle == HANDLE_IN_OUR_CLSACT ||
			    filter->handle == HANDLE_IN_THEIR_CLSACT);
	nla_memcpy(&filter->chain, attribute(reply, TCA_CHAIN), sizeof(uint32_t));
	if (filter->of_suite)
		nla_memcpy(&filter->program_id,
			   nla_find(nla_data(options), nla_len(options), TCA_BPF_ID),
			   sizeof(uint32_t));
	return !is_bpf || filter->handle;
}

static int note_filter(struct nl_msg *reply, void *context)
{
	struct tc_state *state = context;
	struct filter filter;

	if (!parse_filter(reply, &filter) ||
	    (filter.chain && !(filter.chain == RECORD_CHAIN && filter.of_suite)))
		return NL_OK;
	for (uint32_t i = 0; filter.chain && i < state->tcx.count; i++) {
		if (state->tcx.ids[i] == filter.program_id)
			state->tcx.priorities[i] = filter.priority;
	}
	if (filter.priority == state->hook->priority && filter.of_suite) {
		enum filter_role role = filter.chain ? FILTER_RECORD : FILTER_ACTIVE;

		state->filter_ids[role] = filter.program_id;
		state->handles[role] = filter.handle;
	} else if (!filter.chain && filter.priority == state->hook->priority) {
		state->priority_taken = true;
	} else if (!filter.chain && filter.priority < state->hook->priority) {
		state->suite_filter_ahead |= filter.of_suite;
		state->foreign_filter_ahead |= !filter.of_suite;
	}
	return NL_OK;
}

static int dump(int type, int ifindex, uint32_t parent, nl_recvmsg_msg_cb_t fn, void *context)
{
	const struct tcmsg header = { .tcm_ifindex = ifindex, .tcm_parent = parent };

	return request_send(NULL, request_new(type, NLM_F_DUMP, &header, sizeof(header)), fn,
			    context);
}

int clsact_read(struct tc_state *state)
{
	const struct vnf_hook *hook = state->hook;

	return dump(RTM_GETTFILTER, hook->ifindex, parent_of(hook->type), note_filter, state);
}

static int count_filter(struct nl_msg *reply, void *context)
{
	struct qdisc *qdisc = context;
	struct filter filter;

	qdisc->filters += parse_filter(reply, &filter);
	qdisc->suite_made_it |= filter.of_suite && filter.handle == HANDLE_IN_OUR_CLSACT;
	return NL_OK;
}

static int count_filters(int ifindex, struct qdisc *qdisc)
{
	*qdisc = (struct qdisc){ .ifindex = ifindex };
	return dump(RTM_GETTFILTER, ifindex, parent_of(VNF_HOOK_INGRESS), count_filter, qdisc)
		       ?: dump(RTM_GETTFILTER, ifindex, parent_of(VNF_HOOK_EGRESS), count_filter,
			       qdisc);
}

/* By its handle, to which filters are sent, and which a root qdisc can have taken too. */
static int note_qdisc(struct nl_msg *reply, void *context)
{
	const struct tcmsg *header = nlmsg_data(nlmsg_hdr(reply));
	struct qdisc *qdisc = context;

	if (header->tcm_ifindex == qdisc->ifindex && header->tcm_handle == TC_H_MAJ(TC_H_CLSACT)) {
		qdisc->exists = true;
		qdisc->is_clsact = has_kind(reply, "clsact");
	}
	return NL_OK;
}

static struct nl_msg *qdisc_request(int type, int flags, int ifindex)
{
	const struct tcmsg header = { .tcm_ifindex = ifindex,
				      .tcm_parent = TC_H_CLSACT,
				      .tcm_handle = TC_H_MAJ(TC_H_CLSACT) };
	struct nl_msg *request = request_new(type, flags, &header, sizeof(header));

	if (request)
		nla_put_string(request, TCA_KIND, "clsact");
	return request;
}

static void put_redirect(struct nl_msg *request, int ifb_ifindex)
{
	const struct tc_mirred mirred = { .action = TC_ACT_STOLEN,
					  .eaction = TCA_EGRESS_REDIR,
					  .ifindex = ifb_ifindex };
	struct nlattr *actions = nla_nest_start(request, TCA_BPF_ACT);
	struct nlattr *first = nla_nest_start(request, 1);

	nla_put_string(request, TCA_ACT_KIND, "mirred");

	struct nlattr *options = nla_nest_start(request, TCA_ACT_OPTIONS);

	nla_put(request, TCA_MIRRED_PARMS, sizeof(mirred), &mirred);
	nla_nest_end(request, options);
	nla_nest_end(request, first);
	nla_nest_end(request, actions);
}

/* Adds or replaces the filter, or deletes it if there is no program. */
static struct nl_msg *filter_request(const struct vnf_hook *hook, enum filter_role role,
				     uint32_t handle, const struct program *program)
{
	const struct tcmsg header = { .tcm_ifindex = hook->ifindex,
				      .tcm_parent = parent_of(hook->type),
				      .tcm_handle = handle,
				      .tcm_info =
					      TC_H_MAKE(hook->priority << 16, htons(ETH_P_ALL)) };
	struct nl_msg *request =
		request_new(program ? RTM_NEWTFILTER : RTM_DELTFILTER,
			    NLM_F_ACK | (program ? NLM_F_CREATE : 0), &header, sizeof(header));

	if (!request)
		return NULL;
	nla_put_string(request, TCA_KIND, "bpf");
	nla_put_u32(request, TCA_CHAIN, role == FILTER_RECORD ? RECORD_CHAIN : 0);
	if (!program)
		return request;

	struct nlattr *options = nla_nest_start(request, TCA_OPTIONS);

	nla_put_u32(request, TCA_BPF_FD, program->fd);
	nla_put_string(request, TCA_BPF_NAME, program->name);
	if (hook->ifb_ifindex)
		put_redirect(request, hook->ifb_ifindex);
	else
		nla_put_u32(request, TCA_BPF_FLAGS, TCA_BPF_FLAG_ACT_DIRECT);
	nla_nest_end(request, options);
	return request;
}

static int remove_qdisc(int ifindex)
{
	int result =
		request_send(NULL, qdisc_request(RTM_DELQDISC, NLM_F_ACK, ifindex), NULL, NULL);

	/* The kernel's words for a clsact that someone else has just removed. */
	return result == -ENOENT || result == -EINVAL ? 0 : result;
}

static int remove_qdisc_if_empty(int ifindex)
{
	struct qdisc qdisc;

	return count_filters(ifindex, &qdisc) ?: qdisc.filters ? 0 : remove_qdisc(ifindex);
}

/* Only a filter's handle says that a clsact is the suite's, so the two come in one datagram. */
static int put_with_qdisc(const struct vnf_hook *hook, enum filter_role role,
			  const struct program *program)
{
	int result =
		request_send(qdisc_request(RTM_NEWQDISC, NLM_F_CREATE | NLM_F_EXCL, hook->ifindex),
			     filter_request(hook, role, HANDLE_IN_OUR_CLSACT, program), NULL, NULL);

	if (result == -EEXIST) {
		/* It is there after all: a list of qdiscs misses some if a link goes meanwhile. */
		request_send(NULL, filter_request(hook, role, HANDLE_IN_OUR_CLSACT, NULL), NULL,
			     NULL);
		return -ESTALE;
	}

	struct qdisc qdisc = { .ifindex = hook->ifindex };

	/* If it was never made, a refusal to remove it would displace the kernel's reason. */
	if (result < 0 && !dump(RTM_GETQDISC, hook->ifindex, 0, note_qdisc, &qdisc) && qdisc.exists)
		remove_qdisc_if_empty(hook->ifindex);
	return result;
}

int clsact_put(const struct tc_state *state, enum filter_role role)
{
	const struct vnf_hook *hook = state->hook;
	struct qdisc qdisc;
	int result = count_filters(hook->ifindex, &qdisc)
			     ?: dump(RTM_GETQDISC, hook->ifindex, 0, note_qdisc, &qdisc);

	if (result < 0 || !qdisc.exists)
		return result ?: put_with_qdisc(hook, role, state->program);
	/* Under a legacy ingress qdisc, an egress filter would land on ingress. */
	if (!qdisc.is_clsact)
		return -EMEDIUMTYPE;

	uint32_t handle = qdisc.suite_made_it ? HANDLE_IN_OUR_CLSACT : HANDLE_IN_THEIR_CLSACT;

	return request_send(
		NULL, filter_request(hook, role, state->handles[role] ?: handle, state->program),
		NULL, NULL);
}

int clsact_remove(const struct tc_state *state, enum filter_role role)
{
	const struct vnf_hook *hook = state->hook;
	struct qdisc qdisc;
	int result = count_filters(hook->ifindex, &qdisc);

	/* The last filter goes with its qdisc, which nothing else would mark as the suite's. */
	if (result < 0 || (qdisc.suite_made_it && qdisc.filters == 1))
		return result ?: remove_qdisc(hook->ifindex);
	result = request_send(NULL, filter_request(hook, role, state->handles[role], NULL), NULL,
			      NULL);
	return result ?: qdisc.suite_made_it ? remove_qdisc_if_empty(hook->ifindex) : 0;
}

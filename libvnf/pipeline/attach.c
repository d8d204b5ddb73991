// SPDX-License-Identifier: BSD-2-Clause
#include "pipeline/attach.h"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/if_link.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/route/classifier.h>
#include <netlink/route/qdisc.h>
#include <string.h>
#include <unistd.h>

/* Stored format: a later release must still know filters by these. */
#define HANDLE_IN_THEIR_CLSACT 0x766e6600
#define HANDLE_IN_OUR_CLSACT 0x766e6601

#define MAPS_MAX 64

/* An interface's clsact, as seen from one attach point. */
struct survey {
	bool has_clsact;
	bool suite_made_it;
	bool priority_taken; /* by another program */
	uint32_t our_handle; /* or 0 */
	unsigned int filters;
};

enum scope {
	SCOPE_POINT,   /* finds only our_handle */
	SCOPE_FILTERS, /* all but has_clsact */
	/* This takes a list of every qdisc, which misses some if a link is deleted meanwhile. */
	SCOPE_QDISC,
};

static int survey_qdisc(struct nl_sock *socket, int ifindex, struct survey *survey)
{
	struct nl_cache *qdiscs;

	if (rtnl_qdisc_alloc_cache(socket, &qdiscs) < 0)
		return -EIO;

	/* By its handle, to which filters are sent, and which a root qdisc can have taken too. */
	struct rtnl_qdisc *qdisc = rtnl_qdisc_get(qdiscs, ifindex, TC_H_MAJ(TC_H_CLSACT));

	survey->has_clsact = qdisc && strcmp(rtnl_tc_get_kind(TC_CAST(qdisc)), "clsact") == 0;
	rtnl_qdisc_put(qdisc);
	nl_cache_free(qdiscs);
	return qdisc && !survey->has_clsact ? -EMEDIUMTYPE : 0;
}

static void survey_filter(struct rtnl_cls *filter, bool at_point, struct survey *survey)
{
	uint32_t handle = rtnl_tc_get_handle(TC_CAST(filter));
	bool is_bpf = strcmp(rtnl_tc_get_kind(TC_CAST(filter)) ?: "", "bpf") == 0;

	if (is_bpf && !handle)
		return; /* the heading of a priority, not a filter */
	survey->filters++;

	bool ours = is_bpf && (handle == HANDLE_IN_OUR_CLSACT || handle == HANDLE_IN_THEIR_CLSACT);

	survey->suite_made_it |= ours && handle == HANDLE_IN_OUR_CLSACT;
	if (at_point && ours)
		survey->our_handle = handle;
	survey->priority_taken |= at_point && !ours;
}

static uint32_t parent_of(bool egress)
{
	return TC_H_MAKE(TC_H_CLSACT, egress ? TC_H_MIN_EGRESS : TC_H_MIN_INGRESS);
}

static int survey_hook(struct nl_sock *socket, const struct attach_point *point, bool egress,
		       struct survey *survey)
{
	struct nl_cache *filters;

	if (rtnl_cls_alloc_cache(socket, point->ifindex, parent_of(egress), &filters) < 0)
		return -EIO;
	for (struct nl_object *at = nl_cache_get_first(filters); at; at = nl_cache_get_next(at)) {
		struct rtnl_cls *filter = (struct rtnl_cls *)at;
		uint32_t chain = 0; /* each has priorities of its own */

		rtnl_tc_get_chain(TC_CAST(filter), &chain);
		survey_filter(filter,
			      egress == point->egress && !chain &&
				      rtnl_cls_get_prio(filter) == point->priority,
			      survey);
	}
	nl_cache_free(filters);
	return 0;
}

static int survey_with(struct nl_sock *socket, const struct attach_point *point, enum scope scope,
		       struct survey *survey)
{
	int result = scope == SCOPE_QDISC ? survey_qdisc(socket, point->ifindex, survey) : 0;

	if (result < 0 || (scope == SCOPE_QDISC && !survey->has_clsact))
		return result;
	result = survey_hook(socket, point, point->egress, survey);
	if (result < 0 || scope == SCOPE_POINT)
		return result;
	return survey_hook(socket, point, !point->egress, survey);
}

static int survey_point(const struct attach_point *point, enum scope scope, struct survey *survey)
{
	struct nl_sock *socket = nl_socket_alloc();
	int result = -ENOMEM;

	*survey = (struct survey){};
	if (socket && nl_connect(socket, NETLINK_ROUTE) == 0)
		result = survey_with(socket, point, scope, survey);
	nl_socket_free(socket);
	return result;
}

static struct bpf_tc_hook hook_of(const struct attach_point *point)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = point->ifindex,
		    .attach_point = point->egress ? BPF_TC_EGRESS : BPF_TC_INGRESS);

	return hook;
}

static int detach_filter(const struct attach_point *point, uint32_t handle)
{
	struct bpf_tc_hook hook = hook_of(point);
	LIBBPF_OPTS(bpf_tc_opts, filter, .handle = handle, .priority = point->priority);

	return bpf_tc_detach(&hook, &filter);
}

static int remove_clsact(const struct attach_point *point)
{
	struct bpf_tc_hook hook = hook_of(point);

	hook.attach_point = BPF_TC_INGRESS | BPF_TC_EGRESS;

	int result = bpf_tc_hook_destroy(&hook);

	/* The kernel's words for a clsact that someone else has just removed. */
	return result == -ENOENT || result == -EINVAL ? 0 : result;
}

static int remove_clsact_if_empty(const struct attach_point *point)
{
	struct survey survey;
	int result = survey_point(point, SCOPE_FILTERS, &survey);

	return result < 0 || survey.filters ? result : remove_clsact(point);
}

static int describe_program(int fd, struct bpf_prog_info *info)
{
	uint32_t size = sizeof(*info);

	return bpf_obj_get_info_by_fd(fd, info, &size);
}

static struct nl_msg *tc_request(int type, const struct tcmsg *header, const char *kind)
{
	struct nl_msg *request =
		nlmsg_alloc_simple(type, NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL);

	if (request && nlmsg_append(request, (void *)header, sizeof(*header), NLMSG_ALIGNTO) == 0 &&
	    nla_put_string(request, TCA_KIND, kind) == 0)
		return request;
	nlmsg_free(request);
	return NULL;
}

/* The filter that libbpf would make. */
static int put_program(struct nl_msg *request, int program_fd)
{
	struct nlattr *options = nla_nest_start(request, TCA_OPTIONS);
	struct bpf_prog_info info = {};
	char name[64];
	int result = describe_program(program_fd, &info);

	snprintf(name, sizeof(name), "%s:[%u]", info.name, info.id);
	if (!options || nla_put_u32(request, TCA_BPF_FD, program_fd) < 0 ||
	    nla_put_string(request, TCA_BPF_NAME, name) < 0 ||
	    nla_put_u32(request, TCA_BPF_FLAGS, TCA_BPF_FLAG_ACT_DIRECT) < 0)
		return -ENOMEM;
	nla_nest_end(request, options);
	return result;
}

/* The kernel carries out all requests of a datagram, whatever happens to their sender. */
static int send_together(struct nl_msg *const requests[2], int outcomes[2])
{
	struct nl_sock *socket = nl_socket_alloc();
	struct iovec parts[2];
	struct {
		struct nlmsghdr header;
		struct nlmsgerr verdict;
	} reply;
	int result = -EIO;

	for (int i = 0; i < 2; i++)
		parts[i] =
			(struct iovec){ nlmsg_hdr(requests[i]), nlmsg_hdr(requests[i])->nlmsg_len };
	if (socket && nl_connect(socket, NETLINK_ROUTE) == 0 &&
	    nl_send_iovec(socket, requests[0], parts, 2) > 0)
		result = 0;
	for (int i = 0; i < 2 && !result; i++) {
		if (recv(nl_socket_get_fd(socket), &reply, sizeof(reply), 0) == sizeof(reply))
			outcomes[i] = reply.verdict.error;
		else
			result = -EIO;
	}
	nl_socket_free(socket);
	return result;
}

/*
 * Only a filter's handle says that a clsact is the suite's, so the two come in one step, which
 * libbpf cannot do. Returns -EEXIST if the qdisc is there after all.
 */
static int attach_with_clsact(const struct attach_point *point, int program_fd)
{
	const struct tcmsg qdisc = { .tcm_ifindex = point->ifindex,
				     .tcm_parent = TC_H_CLSACT,
				     .tcm_handle = TC_H_MAJ(TC_H_CLSACT) };
	const struct tcmsg filter = {
		.tcm_ifindex = point->ifindex,
		.tcm_parent = parent_of(point->egress),
		.tcm_handle = HANDLE_IN_OUR_CLSACT,
		.tcm_info = TC_H_MAKE((uint32_t)point->priority << 16, htons(ETH_P_ALL)),
	};
	struct nl_msg *requests[] = { tc_request(RTM_NEWQDISC, &qdisc, "clsact"),
				      tc_request(RTM_NEWTFILTER, &filter, "bpf") };
	int outcomes[2] = {};
	int result = requests[0] && requests[1] ? put_program(requests[1], program_fd) : -ENOMEM;

	result = result ?: send_together(requests, outcomes);
	nlmsg_free(requests[0]);
	nlmsg_free(requests[1]);
	if (result < 0)
		return result;
	if (outcomes[0] && !outcomes[1])
		detach_filter(point, HANDLE_IN_OUR_CLSACT);
	if (!outcomes[0] && outcomes[1])
		remove_clsact_if_empty(point);
	return outcomes[0] ?: outcomes[1];
}

int attach_tc(const struct attach_point *point, int program_fd)
{
	struct bpf_tc_hook hook = hook_of(point);
	struct survey survey;
	int result = survey_point(point, SCOPE_QDISC, &survey);

	if (result < 0)
		return result;
	if (survey.priority_taken && !survey.our_handle)
		return -EBUSY;
	if (!survey.has_clsact) {
		result = attach_with_clsact(point, program_fd);
		return result == -EEXIST ? attach_tc(point, program_fd) : result;
	}

	uint32_t handle = survey.suite_made_it ? HANDLE_IN_OUR_CLSACT : HANDLE_IN_THEIR_CLSACT;
	LIBBPF_OPTS(bpf_tc_opts, filter, .prog_fd = program_fd, .flags = BPF_TC_F_REPLACE,
		    .handle = survey.our_handle ?: handle, .priority = point->priority);

	return bpf_tc_attach(&hook, &filter);
}

int attach_tc_query(const struct attach_point *point, uint32_t *program_id)
{
	struct bpf_tc_hook hook = hook_of(point);
	struct survey survey;
	int result = survey_point(point, SCOPE_POINT, &survey);

	if (result < 0 || !survey.our_handle)
		return result ?: -ENOENT;

	LIBBPF_OPTS(bpf_tc_opts, filter, .handle = survey.our_handle, .priority = point->priority);

	result = bpf_tc_query(&hook, &filter);
	*program_id = filter.prog_id;
	return result;
}

int attach_tc_ensure(const struct attach_point *point, int program_fd)
{
	struct bpf_prog_info ours = {};
	uint32_t present;
	int result = describe_program(program_fd, &ours);

	if (result < 0 || (attach_tc_query(point, &present) == 0 && present == ours.id))
		return result;
	return attach_tc(point, program_fd) ?: 1;
}

static int remove_filter(const struct attach_point *point, const struct survey *survey)
{
	/* The last filter goes with its qdisc, which nothing else would mark as the suite's. */
	if (survey->suite_made_it && survey->filters == 1)
		return remove_clsact(point);

	int result = detach_filter(point, survey->our_handle);

	if (result < 0 || !survey->suite_made_it)
		return result;
	return remove_clsact_if_empty(point);
}

int attach_tc_remove(const struct attach_point *point)
{
	struct survey survey;
	int result = survey_point(point, SCOPE_FILTERS, &survey);

	if (result < 0 || !survey.our_handle)
		return result;
	result = remove_filter(point, &survey);
	return result == -ENODEV ? 0 : result;
}

int attach_xdp_open(int ifindex, const char *name)
{
	struct bpf_prog_info info = {};
	uint32_t id = 0;
	int result = bpf_xdp_query_id(ifindex, XDP_FLAGS_DRV_MODE, &id);

	if (result < 0 || !id)
		return result ?: -ENOENT;

	int fd = bpf_prog_get_fd_by_id(id);

	if (fd < 0 || (describe_program(fd, &info) == 0 && strcmp(info.name, name) == 0))
		return fd;
	close(fd);
	return -ENOENT;
}

int attach_xdp_ensure(int ifindex, int program_fd)
{
	struct bpf_prog_info ours = {};
	uint32_t present = 0;
	int result = describe_program(program_fd, &ours)
			     ?: bpf_xdp_query_id(ifindex, XDP_FLAGS_DRV_MODE, &present);

	if (result < 0 || present == ours.id)
		return result;
	if (!present) {
		result = bpf_xdp_attach(ifindex, program_fd,
					XDP_FLAGS_DRV_MODE | XDP_FLAGS_UPDATE_IF_NOEXIST, NULL);
		return result == -EEXIST ? -EBUSY : result ?: 1; /* one in generic mode */
	}

	LIBBPF_OPTS(bpf_xdp_attach_opts, replace,
		    .old_prog_fd = attach_xdp_open(ifindex, ours.name));

	if (replace.old_prog_fd < 0)
		return -EBUSY;
	result = bpf_xdp_attach(ifindex, program_fd, XDP_FLAGS_DRV_MODE, &replace);
	close(replace.old_prog_fd);
	return result ?: 1;
}

int attach_xdp_remove(int ifindex, int program_fd)
{
	LIBBPF_OPTS(bpf_xdp_attach_opts, only, .old_prog_fd = program_fd);
	int result = bpf_xdp_detach(ifindex, XDP_FLAGS_DRV_MODE, &only);

	/* Another program gives EEXIST, or EBUSY if it was attached through a BPF link. */
	if (result == -EEXIST || result == -EBUSY || result == -ENODEV || result == -EOPNOTSUPP)
		return 0;
	return result;
}

static int open_map_if_named(uint32_t id, const char *name)
{
	struct bpf_map_info info = {};
	uint32_t size = sizeof(info);
	int fd = bpf_map_get_fd_by_id(id);

	if (fd < 0 || (bpf_obj_get_info_by_fd(fd, &info, &size) == 0 &&
		       strncmp(info.name, name, sizeof(info.name) - 1) == 0))
		return fd;
	close(fd);
	return -ENOENT;
}

int attach_open_map(uint32_t program_id, const char *name)
{
	uint32_t ids[MAPS_MAX];
	struct bpf_prog_info info = { .nr_map_ids = MAPS_MAX, .map_ids = (uintptr_t)ids };
	int program = bpf_prog_get_fd_by_id(program_id);

	if (program < 0)
		return program;

	int result = describe_program(program, &info) ?: -ENOENT;

	for (uint32_t i = 0; result == -ENOENT && i < info.nr_map_ids && i < MAPS_MAX; i++)
		result = open_map_if_named(ids[i], name);
	close(program);
	return result;
}

const char *attach_strerror(int error)
{
	switch (-error) {
	case EMEDIUMTYPE:
		return "it has a legacy ingress qdisc (or another with the handle ffff:), which cannot be shared: move its filters to a clsact qdisc, or remove it with \"tc qdisc del dev NAME ingress\"";
	case EBUSY:
		return "another program is in the place that ours needs: see \"bpftool net show\" and \"tc filter show dev NAME ingress\"";
	case EOPNOTSUPP:
		return "its driver or this kernel does not support that hook, or its clsact qdisc shares a block with other interfaces";
	case EPERM:
		return "not privileged: run as root";
	default:
		return strerror(-error);
	}
}

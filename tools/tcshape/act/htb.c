// SPDX-License-Identifier: BSD-2-Clause
#include "act/htb.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/gen_stats.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "decide/htb_params.h"
#include "common/config/units.h"

#define ROOT_HANDLE ((uint32_t)SHAPE_MAJOR << 16)
#define SHARD_FILTER_PRIORITY 1
#define NS_PER_TICK 64
/* The direct queue carries all that has no limit. */
#define DIRECT_QUEUE_MIN_PACKETS 1000

struct trees {
	struct htb *const *items;
	size_t count;
};

static struct nl_msg *tc_request(struct netlink *netlink, int type, int flags, int index,
				 uint32_t parent, uint32_t handle)
{
	const struct tcmsg header = {
		.tcm_ifindex = index,
		.tcm_parent = parent,
		.tcm_handle = handle,
	};

	return netlink_request(netlink, type, flags, &header, sizeof(header));
}

static uint32_t shard_handle(uint32_t shard)
{
	return shard ? (SHAPE_SHARD_BASE + shard) << 16 : ROOT_HANDLE;
}

static uint32_t class_handle(uint32_t id)
{
	return shard_handle(id / SHAPE_SHARD_CLASSES) | id;
}

/* The root's class that holds a shard. */
static uint32_t holder_handle(uint32_t shard)
{
	return ROOT_HANDLE | (SHAPE_SHARD_BASE + shard);
}

static void note_qdisc(struct htb *tree, const struct tcmsg *qdisc, struct nlattr *kind)
{
	if (qdisc->tcm_parent == TC_H_CLSACT) {
		tree->has_clsact = nla_strcmp(kind, "clsact") == 0;
		tree->has_ingress_qdisc = !tree->has_clsact;
	} else if (qdisc->tcm_parent == TC_H_ROOT && qdisc->tcm_handle) {
		/* Only a qdisc that the kernel chose by itself has no handle. */
		bool ours = qdisc->tcm_handle == ROOT_HANDLE && nla_strcmp(kind, "htb") == 0;

		tree->root = ours ? HTB_ROOT_OURS : HTB_ROOT_FOREIGN;
		tree->root_handle = qdisc->tcm_handle;
		nla_strlcpy(tree->root_kind, kind, sizeof(tree->root_kind));
	}
}

static int read_qdisc(struct nlmsghdr *reply, void *context)
{
	const struct trees *trees = context;
	const struct tcmsg *qdisc = nlmsg_data(reply);
	struct nlattr *kind = nlmsg_find_attr(reply, sizeof(*qdisc), TCA_KIND);

	for (size_t i = 0; kind && i < trees->count; i++)
		if (trees->items[i]->link.ifindex == qdisc->tcm_ifindex)
			note_qdisc(trees->items[i], qdisc, kind);
	return 0;
}

int htb_read_roots(struct netlink *netlink, struct htb *const *trees, size_t count)
{
	tc_request(netlink, RTM_GETQDISC, NLM_F_DUMP, 0, 0, 0);
	return netlink_ask(netlink, read_qdisc, &(struct trees){ trees, count });
}

static int make_room(struct htb *tree, uint32_t id)
{
	if (id < tree->slots)
		return 0;

	uint32_t slots = 2 * id + 1;
	struct htb_class *classes = reallocarray(tree->classes, slots, sizeof(*classes));

	if (!classes)
		return -ENOMEM;
	memset(classes + tree->slots, 0, (slots - tree->slots) * sizeof(*classes));
	tree->classes = classes;
	tree->slots = slots;
	return 0;
}

static int read_holder(struct nlmsghdr *reply, void *context)
{
	struct htb *tree = context;
	const struct tcmsg *header = nlmsg_data(reply);
	uint32_t id = TC_H_MIN(header->tcm_handle);

	if (id > SHAPE_SHARD_BASE && id < SHAPE_SHARD_BASE + HTB_SHARDS)
		tree->has_shard[id - SHAPE_SHARD_BASE] = header->tcm_info == id << 16;
	return 0;
}

int htb_read_shards(struct netlink *netlink, struct htb *tree)
{
	if (tree->root != HTB_ROOT_OURS)
		return 0;
	tc_request(netlink, RTM_GETTCLASS, NLM_F_DUMP, tree->link.ifindex, ROOT_HANDLE, 0);
	return netlink_ask(netlink, read_holder, tree);
}

static int read_class(struct nlmsghdr *reply, void *context)
{
	struct htb *tree = context;
	const struct tcmsg *header = nlmsg_data(reply);
	struct nlattr *options = nlmsg_find_attr(reply, sizeof(*header), TCA_OPTIONS);
	struct nlattr *stats = nlmsg_find_attr(reply, sizeof(*header), TCA_STATS2);
	uint32_t id = TC_H_MIN(header->tcm_handle);
	struct tc_htb_opt htb = { 0 };
	struct gnet_stats_basic sent = { 0 };
	struct gnet_stats_queue queue = { 0 };

	if (id >= SHAPE_CLASS_END || header->tcm_handle != class_handle(id))
		return read_holder(reply, tree);
	if (make_room(tree, id))
		return -ENOMEM;
	netlink_copy_nested(options, TCA_HTB_PARMS, &htb, sizeof(htb));
	netlink_copy_nested(stats, TCA_STATS_BASIC, &sent, sizeof(sent));
	netlink_copy_nested(stats, TCA_STATS_QUEUE, &queue, sizeof(queue));

	uint64_t rate = htb.rate.rate;
	uint64_t ceiling = htb.ceil.rate;
	uint64_t packets = sent.packets;

	netlink_copy_nested(options, TCA_HTB_RATE64, &rate, sizeof(rate));
	netlink_copy_nested(options, TCA_HTB_CEIL64, &ceiling, sizeof(ceiling));
	netlink_copy_nested(stats, TCA_STATS_PKT64, &packets, sizeof(packets));
	tree->classes[id] = (struct htb_class){
		.bps = rate * 8,
		.altered = ceiling != rate,
		.queue_handle = header->tcm_info,
		.bytes = sent.bytes,
		.packets = packets,
		.drops = queue.drops,
	};
	return 0;
}

static int read_filter(struct nlmsghdr *reply, void *context)
{
	const struct tcmsg *header = nlmsg_data(reply);
	struct htb *tree = context;

	tree->has_shard_filter |=
		header->tcm_handle && header->tcm_info >> 16 == SHARD_FILTER_PRIORITY;
	return 0;
}

int htb_read_classes(struct netlink *netlink, struct htb *tree)
{
	htb_free(tree);
	if (tree->root != HTB_ROOT_OURS)
		return 0;
	tree->read_ns = units_now_ns();
	tc_request(netlink, RTM_GETTFILTER, NLM_F_DUMP, tree->link.ifindex, ROOT_HANDLE, 0);

	int status = netlink_ask(netlink, read_filter, tree);

	for (uint32_t shard = 0; shard < HTB_SHARDS && !status; shard++) {
		if (shard && !tree->has_shard[shard])
			continue;
		tc_request(netlink, RTM_GETTCLASS, NLM_F_DUMP, tree->link.ifindex,
			   shard_handle(shard), 0);
		status = netlink_ask(netlink, read_class, tree);
	}
	return status;
}

void htb_free(struct htb *tree)
{
	free(tree->classes);
	tree->classes = NULL;
	tree->slots = 0;
}

const struct htb_class *htb_class(const struct htb *tree, uint32_t id)
{
	static const struct htb_class none;

	return id < tree->slots ? &tree->classes[id] : &none;
}

static int add_qdisc(struct netlink *netlink, const struct htb *tree, int flags, uint32_t parent,
		     uint32_t handle)
{
	const struct tc_htb_glob init = { .version = TC_HTB_PROTOVER, .rate2quantum = 10 };
	struct nl_msg *request = tc_request(netlink, RTM_NEWQDISC, NLM_F_CREATE | flags,
					    tree->link.ifindex, parent, handle);

	nla_put_string(request, TCA_KIND, "htb");

	struct nlattr *options = nla_nest_start(request, TCA_OPTIONS);

	nla_put(request, TCA_HTB_INIT, sizeof(init), &init);
	nla_put_u32(request, TCA_HTB_DIRECT_QLEN,
		    MAX(tree->link.queue_packets, DIRECT_QUEUE_MIN_PACKETS));
	nla_nest_end(request, options);
	return netlink_commit(netlink);
}

int htb_add_root(struct netlink *netlink, const struct htb *tree)
{
	return add_qdisc(netlink, tree, tree->root == HTB_ROOT_FOREIGN ? NLM_F_REPLACE : NLM_F_EXCL,
			 TC_H_ROOT, ROOT_HANDLE);
}

int htb_delete_root(struct netlink *netlink, const struct htb *tree)
{
	tc_request(netlink, RTM_DELQDISC, 0, tree->link.ifindex, TC_H_ROOT, ROOT_HANDLE);
	return netlink_commit(netlink);
}

/*
 * HTB gives a class a queue as long as the device's. Where that could overflow behind the policer,
 * the class gets one of its own. A queue that the operator has put there stays.
 */
static int set_queue(struct netlink *netlink, const struct htb *tree, uint32_t id, uint64_t bps)
{
	const struct tc_fifo_qopt fifo = { .limit = htb_params_queue_bytes(bps) };
	uint32_t present = htb_class(tree, id)->queue_handle;
	uint32_t handle = id << 16;

	if (present ? present != handle : htb_params_queue_packets(bps) <= tree->link.queue_packets)
		return 0;

	struct nl_msg *request = tc_request(netlink, RTM_NEWQDISC, NLM_F_CREATE | NLM_F_REPLACE,
					    tree->link.ifindex, class_handle(id), handle);

	nla_put_string(request, TCA_KIND, "bfifo");
	nla_put(request, TCA_OPTIONS, sizeof(fifo), &fifo);
	return netlink_queue(netlink);
}

/*
 * rtnl_class_add() would compute and send two rate tables for each class, which the kernel has no
 * use for once the link layer is stated.
 */
static int put_class(struct netlink *netlink, const struct htb *tree, uint32_t handle, uint64_t bps)
{
	const struct tc_ratespec rate = {
		.rate = MIN(bps / 8, UINT32_MAX),
		.linklayer = TC_LINKLAYER_ETHERNET,
	};
	const struct tc_htb_opt htb = {
		.rate = rate,
		.ceil = rate,
		.buffer = htb_params_bucket_ns(bps) / NS_PER_TICK,
		.cbuffer = htb_params_bucket_ns(bps) / NS_PER_TICK,
		.quantum = htb_params_quantum_bytes(bps),
	};
	struct nl_msg *request = tc_request(netlink, RTM_NEWTCLASS, NLM_F_CREATE,
					    tree->link.ifindex, TC_H_MAJ(handle), handle);

	nla_put_string(request, TCA_KIND, "htb");

	struct nlattr *options = nla_nest_start(request, TCA_OPTIONS);

	nla_put(request, TCA_HTB_PARMS, sizeof(htb), &htb);
	nla_put_u64(request, TCA_HTB_RATE64, bps / 8);
	nla_put_u64(request, TCA_HTB_CEIL64, bps / 8);
	nla_nest_end(request, options);
	return netlink_queue(netlink);
}

int htb_set_class(struct netlink *netlink, const struct htb *tree, uint32_t id, uint64_t bps)
{
	return put_class(netlink, tree, class_handle(id), bps) ?: set_queue(netlink, tree, id, bps);
}

int htb_delete_class(struct netlink *netlink, const struct htb *tree, uint32_t id)
{
	tc_request(netlink, RTM_DELTCLASS, 0, tree->link.ifindex, 0, class_handle(id));
	return netlink_queue(netlink);
}

int htb_add_shard(struct netlink *netlink, const struct htb *tree, uint32_t shard)
{
	return put_class(netlink, tree, holder_handle(shard), HTB_PARAMS_MAX_BPS)
		       ?: add_qdisc(netlink, tree, NLM_F_REPLACE, holder_handle(shard),
				    shard_handle(shard));
}

int htb_delete_shard(struct netlink *netlink, const struct htb *tree, uint32_t shard)
{
	tc_request(netlink, RTM_DELTCLASS, 0, tree->link.ifindex, 0, holder_handle(shard));
	return netlink_commit(netlink);
}

int htb_set_shard_filter(struct netlink *netlink, const struct htb *tree, int program_fd)
{
	const struct tcmsg header = {
		.tcm_ifindex = tree->link.ifindex,
		.tcm_parent = ROOT_HANDLE,
		.tcm_handle = 1,
		.tcm_info = TC_H_MAKE(SHARD_FILTER_PRIORITY << 16, htons(ETH_P_ALL)),
	};
	struct nl_msg *request = netlink_request(
		netlink, RTM_NEWTFILTER, NLM_F_CREATE | NLM_F_REPLACE, &header, sizeof(header));

	nla_put_string(request, TCA_KIND, "bpf");

	struct nlattr *options = nla_nest_start(request, TCA_OPTIONS);

	nla_put_u32(request, TCA_BPF_FD, program_fd);
	nla_put_string(request, TCA_BPF_NAME, "tcshape_shard");
	nla_nest_end(request, options);
	return netlink_commit(netlink);
}

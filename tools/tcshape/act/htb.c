// SPDX-License-Identifier: BSD-2-Clause
#include "act/htb.h"

#include <arpa/inet.h>
#include <linux/gen_stats.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>

#include "decide/htb_params.h"
#include "common/array.h"

#define ROOT_HANDLE ((uint32_t)SHAPE_MAJOR << 16)
#define SHARD_FILTER_PRIORITY 1
#define NS_PER_TICK 64
/* The direct queue carries all that has no limit. */
#define DIRECT_QUEUE_MIN_PACKETS 1000
#define PROGRESS_SHARDS 80

static struct nl_msg *tc_request(const struct htb *tree, int type, int flags, uint32_t parent,
				 uint32_t handle)
{
	struct tcmsg header = { .tcm_ifindex = tree->link.ifindex,
				.tcm_handle = handle,
				.tcm_parent = parent };

	if (type == RTM_NEWTFILTER)
		header.tcm_info = TC_H_MAKE(SHARD_FILTER_PRIORITY << 16, htons(ETH_P_ALL));
	return netlink_request(tree->netlink, type, flags, &header, sizeof(header));
}

static int dump(struct htb *tree, int type, uint32_t parent, netlink_reply_fn *fn)
{
	tc_request(tree, type, NLM_F_DUMP, parent, 0);
	return netlink_ask(tree->netlink, fn, tree);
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

void htb_note_qdisc(struct htb *tree, struct nlmsghdr *reply)
{
	const struct tcmsg *qdisc = nlmsg_data(reply);
	struct nlattr *kind = nlmsg_find_attr(reply, sizeof(*qdisc), TCA_KIND);

	if (kind && qdisc->tcm_parent == TC_H_CLSACT) {
		tree->has_clsact = nla_strcmp(kind, "clsact") == 0;
		tree->has_ingress_qdisc = !tree->has_clsact;
	} else if (kind && qdisc->tcm_parent == TC_H_ROOT && qdisc->tcm_handle) {
		/* Only a qdisc that the kernel chose by itself has no handle. */
		bool ours = qdisc->tcm_handle == ROOT_HANDLE && nla_strcmp(kind, "htb") == 0;

		tree->root = ours ? HTB_ROOT_OURS : HTB_ROOT_FOREIGN;
		tree->root_handle = qdisc->tcm_handle;
		nla_strlcpy(tree->root_kind, kind, sizeof(tree->root_kind));
	}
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
	while (tree->slots <= id)
		if (!array_append(&tree->classes, &tree->slots, sizeof(*tree->classes)))
			return -ENOMEM;
	netlink_copy_nested(options, TCA_HTB_PARMS, &htb, sizeof(htb));
	netlink_copy_nested(stats, TCA_STATS_BASIC, &sent, sizeof(sent));
	netlink_copy_nested(stats, TCA_STATS_QUEUE, &queue, sizeof(queue));

	uint64_t rate = htb.rate.rate, ceiling = htb.ceil.rate, packets = sent.packets;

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
		.read_ns = units_now_ns(),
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

int htb_read_classes(struct htb *tree, struct error *error)
{
	free(TAKE(tree->classes));
	tree->slots = 0;
	if (tree->root != HTB_ROOT_OURS)
		return 0;

	int status = dump(tree, RTM_GETTFILTER, ROOT_HANDLE, read_filter);

	for (uint32_t shard = 0; shard < HTB_SHARDS && !status; shard++)
		if (!shard || tree->has_shard[shard])
			status = dump(tree, RTM_GETTCLASS, shard_handle(shard), read_class);
	return netlink_error(tree->netlink, error, status, "cannot read the classes");
}

const struct htb_class *htb_class(const struct htb *tree, uint32_t id)
{
	static const struct htb_class none;

	return id < tree->slots ? &tree->classes[id] : &none;
}

static bool class_differs(const struct htb *tree, uint32_t id, uint64_t bps)
{
	return htb_class(tree, id)->bps != bps || htb_class(tree, id)->altered;
}

bool htb_differs(const struct htb *tree, const struct plan *wanted)
{
	for (uint32_t id = 0; id < MAX(tree->slots, wanted->class_slots); id++)
		if (class_differs(tree, id, plan_class(wanted, id)->bps[tree->direction]))
			return true;
	return tree->root != HTB_ROOT_OURS;
}

static struct nlattr *start_options(struct nl_msg *request, const char *kind)
{
	nla_put_string(request, TCA_KIND, kind);
	return nla_nest_start(request, TCA_OPTIONS);
}

static int add_qdisc(const struct htb *tree, int flags, uint32_t parent, uint32_t handle)
{
	const struct tc_htb_glob init = { .version = TC_HTB_PROTOVER, .rate2quantum = 10 };
	struct nl_msg *request =
		tc_request(tree, RTM_NEWQDISC, NLM_F_CREATE | flags, parent, handle);
	struct nlattr *options = start_options(request, "htb");

	nla_put(request, TCA_HTB_INIT, sizeof(init), &init);
	nla_put_u32(request, TCA_HTB_DIRECT_QLEN,
		    MAX(tree->link.queue_packets, DIRECT_QUEUE_MIN_PACKETS));
	nla_nest_end(request, options);
	return netlink_commit(tree->netlink);
}

/*
 * HTB gives a class a queue as long as the device's. Where that could overflow behind the policer,
 * the class gets one of its own. A queue that the operator has put there stays.
 */
static int set_queue(const struct htb *tree, uint32_t id, uint64_t bps)
{
	const struct tc_fifo_qopt fifo = { .limit = htb_params_queue_bytes(bps) };
	uint32_t present = htb_class(tree, id)->queue_handle, handle = id << 16;

	if (present ? present != handle : htb_params_queue_packets(bps) <= tree->link.queue_packets)
		return 0;

	struct nl_msg *request = tc_request(tree, RTM_NEWQDISC, NLM_F_CREATE | NLM_F_REPLACE,
					    class_handle(id), handle);

	nla_put_string(request, TCA_KIND, "bfifo");
	nla_put(request, TCA_OPTIONS, sizeof(fifo), &fifo);
	return netlink_queue(tree->netlink);
}

/*
 * rtnl_class_add() would compute and send two rate tables for each class, which the kernel has no
 * use for once the link layer is stated.
 */
static int put_class(const struct htb *tree, uint32_t handle, uint64_t bps)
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
	struct nl_msg *request =
		tc_request(tree, RTM_NEWTCLASS, NLM_F_CREATE, TC_H_MAJ(handle), handle);
	struct nlattr *options = start_options(request, "htb");

	nla_put(request, TCA_HTB_PARMS, sizeof(htb), &htb);
	nla_put_u64(request, TCA_HTB_RATE64, bps / 8);
	nla_put_u64(request, TCA_HTB_CEIL64, bps / 8);
	nla_nest_end(request, options);
	return netlink_queue(tree->netlink);
}

static int set_shard_filter(const struct htb *tree, int program_fd)
{
	struct nl_msg *request =
		tc_request(tree, RTM_NEWTFILTER, NLM_F_CREATE | NLM_F_REPLACE, ROOT_HANDLE, 1);
	struct nlattr *options = start_options(request, "bpf");

	nla_put_u32(request, TCA_BPF_FD, program_fd);
	nla_put_string(request, TCA_BPF_NAME, "tcshape_shard");
	nla_nest_end(request, options);
	return netlink_commit(tree->netlink);
}

static bool shard_is_used(const struct htb *tree, const struct plan *wanted, uint32_t shard)
{
	for (uint32_t i = 0; i < SHAPE_SHARD_CLASSES; i++)
		if (plan_class(wanted, shard * SHAPE_SHARD_CLASSES + i)->bps[tree->direction])
			return true;
	return false;
}

/* Making a shard just before its classes keeps the kernel's search for it short. */
static int grow_shard(const struct htb *tree, const struct plan *wanted, uint32_t shard)
{
	uint32_t first = shard * SHAPE_SHARD_CLASSES, holder = holder_handle(shard);
	int status = 0;

	if (shard && !tree->has_shard[shard] && shard_is_used(tree, wanted, shard)) {
		if (shard % PROGRESS_SHARDS == 0)
			log_info("%s: at class %u of %u", tree->link.name, first,
				 wanted->class_slots);
		status = put_class(tree, holder, HTB_PARAMS_MAX_BPS)
				 ?: add_qdisc(tree, NLM_F_REPLACE, holder, shard_handle(shard));
	}
	for (uint32_t id = first; id < first + SHAPE_SHARD_CLASSES && !status; id++) {
		uint64_t bps = plan_class(wanted, id)->bps[tree->direction];

		if (bps && class_differs(tree, id, bps))
			status = put_class(tree, class_handle(id), bps) ?: set_queue(tree, id, bps);
	}
	return status;
}

int htb_grow(const struct htb *tree, const struct plan *wanted, int shard_program_fd,
	     struct error *error)
{
	int flags = tree->root == HTB_ROOT_FOREIGN ? NLM_F_REPLACE : NLM_F_EXCL;
	int status =
		tree->root == HTB_ROOT_OURS ? 0 : add_qdisc(tree, flags, TC_H_ROOT, ROOT_HANDLE);

	if (status == -ENOENT)
		return error_set(error, status, "this kernel has no HTB: try `modprobe sch_htb`");
	if (!status && shard_program_fd >= 0)
		status = set_shard_filter(tree, shard_program_fd);
	for (uint32_t shard = 0; shard < HTB_SHARDS && !status; shard++)
		status = grow_shard(tree, wanted, shard);
	return netlink_error(tree->netlink, error, status ?: netlink_flush(tree->netlink),
			     "cannot set up HTB on %s", tree->link.name);
}

/* Deleting the class that holds a shard deletes the shard's classes. */
static int delete_class(const struct htb *tree, uint32_t handle)
{
	tc_request(tree, RTM_DELTCLASS, 0, 0, handle);
	return netlink_queue(tree->netlink);
}

static int prune_shard(const struct htb *tree, const struct plan *wanted, uint32_t shard)
{
	uint32_t first = shard * SHAPE_SHARD_CLASSES;
	int status = 0;

	if (tree->has_shard[shard] && !shard_is_used(tree, wanted, shard))
		return delete_class(tree, holder_handle(shard)) ?: netlink_flush(tree->netlink);
	for (uint32_t id = first; id < first + SHAPE_SHARD_CLASSES && !status; id++)
		if (htb_class(tree, id)->bps && !plan_class(wanted, id)->bps[tree->direction])
			status = delete_class(tree, class_handle(id));
	return status;
}

int htb_prune(const struct htb *tree, const struct plan *wanted, struct error *error)
{
	int status = 0;

	for (uint32_t shard = 0; shard < HTB_SHARDS && !status; shard++)
		status = prune_shard(tree, wanted, shard);
	return netlink_error(tree->netlink, error, status ?: netlink_flush(tree->netlink),
			     "cannot delete a class on %s", tree->link.name);
}

/*
 * The kernel finds a class that it deletes in a list that starts with the newest, and holds up all
 * other network configuration meanwhile. So classes go a shard at a time, in the reverse order of
 * their making. A shard that stays is no matter: the root goes next.
 */
int htb_remove(struct htb *tree, struct error *error)
{
	if (tree->root != HTB_ROOT_OURS)
		return 0;
	dump(tree, RTM_GETTCLASS, ROOT_HANDLE, read_holder);
	for (uint32_t shard = HTB_SHARDS - 1; shard; shard--)
		if (tree->has_shard[shard])
			prune_shard(tree, &plan_empty, shard);
	if (tree->direction == SHAPE_INGRESS)
		return 0;
	tc_request(tree, RTM_DELQDISC, 0, TC_H_ROOT, ROOT_HANDLE);
	return netlink_error(tree->netlink, error, netlink_commit(tree->netlink),
			     "cannot remove HTB from %s", tree->link.name);
}

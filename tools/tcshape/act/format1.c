// SPDX-License-Identifier: BSD-2-Clause
#include "act/format1.h"

#include <linux/gen_stats.h>
#include <linux/pkt_sched.h>

/* Beyond the first 128, classes are in further HTBs: shard N has this major plus N. */
#define SHARD_BASE 0xf000U
#define SHARDS (SHARD_BASE / 128)

static int dump_classes(struct netlink *netlink, int ifindex, uint32_t qdisc, netlink_reply_fn *fn,
			void *context)
{
	const struct tcmsg header = { .tcm_ifindex = ifindex, .tcm_parent = qdisc };

	netlink_request(netlink, RTM_GETTCLASS, NLM_F_DUMP, &header, sizeof(header));
	return netlink_ask(netlink, fn, context);
}

/* The root's class that holds a shard has the shard's major for its minor. */
static int note_shard(struct nlmsghdr *reply, void *has_shard)
{
	const struct tcmsg *header = nlmsg_data(reply);
	uint32_t shard = TC_H_MIN(header->tcm_handle) - SHARD_BASE;

	if (shard < SHARDS)
		((bool *)has_shard)[shard] = true;
	return 0;
}

static int read_class(struct nlmsghdr *reply, void *context)
{
	const struct format1_reading *reading = context;
	const struct tcmsg *header = nlmsg_data(reply);
	struct nlattr *options = nlmsg_find_attr(reply, sizeof(*header), TCA_OPTIONS);
	struct nlattr *stats = nlmsg_find_attr(reply, sizeof(*header), TCA_STATS2);
	uint32_t id = TC_H_MIN(header->tcm_handle);
	struct tc_htb_opt htb = { 0 };
	struct gnet_stats_basic sent = { 0 };
	struct gnet_stats_queue queue = { 0 };

	if (id >= MIN(reading->class_count, SHARD_BASE))
		return 0;
	netlink_copy_nested(options, TCA_HTB_PARMS, &htb, sizeof(htb));
	netlink_copy_nested(stats, TCA_STATS_BASIC, &sent, sizeof(sent));
	netlink_copy_nested(stats, TCA_STATS_QUEUE, &queue, sizeof(queue));

	struct shape_gate *gate = &reading->gates[id * SHAPE_DIRECTIONS + reading->direction];
	uint64_t rate = htb.rate.rate, packets = sent.packets;

	netlink_copy_nested(options, TCA_HTB_RATE64, &rate, sizeof(rate));
	netlink_copy_nested(stats, TCA_STATS_PKT64, &packets, sizeof(packets));
	reading->classes[id].terms.bps[reading->direction] = rate * 8;
	gate->bytes += sent.bytes;
	gate->packets += packets;
	gate->drops += queue.drops;
	return 0;
}

int format1_read(struct netlink *netlink, int ifindex, struct format1_reading *reading,
		 struct error *error)
{
	bool has_shard[SHARDS] = { true };
	int status = dump_classes(netlink, ifindex, FORMAT1_ROOT_HANDLE, note_shard, has_shard);

	for (uint32_t shard = 0; shard < SHARDS && !status; shard++)
		if (has_shard[shard])
			status = dump_classes(netlink, ifindex,
					      shard ? (SHARD_BASE + shard) << 16
						    : FORMAT1_ROOT_HANDLE,
					      read_class, reading);
	return netlink_error(netlink, error, status, "cannot read the classes");
}

static int delete(struct netlink *netlink, int type, int ifindex, uint32_t parent, uint32_t handle)
{
	const struct tcmsg header = { .tcm_ifindex = ifindex,
				      .tcm_parent = parent,
				      .tcm_handle = handle };

	netlink_request(netlink, type, 0, &header, sizeof(header));
	return netlink_commit(netlink);
}

/*
 * The kernel finds a class that it deletes in a list that starts with the newest, and holds up all
 * other network configuration meanwhile. So classes go a shard at a time, in the reverse order of
 * their making. A shard that stays is no matter: the root goes next.
 */
int format1_remove(struct netlink *netlink, int ifindex, struct error *error)
{
	bool has_shard[SHARDS] = {};

	dump_classes(netlink, ifindex, FORMAT1_ROOT_HANDLE, note_shard, has_shard);
	for (uint32_t shard = SHARDS - 1; shard; shard--)
		if (has_shard[shard])
			delete (netlink, RTM_DELTCLASS, ifindex, 0,
				FORMAT1_ROOT_HANDLE | (SHARD_BASE + shard));
	return netlink_error(
		netlink, error,
		delete (netlink, RTM_DELQDISC, ifindex, TC_H_ROOT, FORMAT1_ROOT_HANDLE),
		"cannot remove the earlier HTB");
}

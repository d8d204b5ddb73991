// SPDX-License-Identifier: BSD-2-Clause
#include "act/reconcile.h"

#include "act/ifb.h"

#define PROGRESS_SHARDS 80

static bool class_differs(const struct htb *tree, uint32_t id, uint64_t bps)
{
	return htb_class(tree, id)->bps != bps || htb_class(tree, id)->altered;
}

static bool tree_differs(const struct htb *tree, const struct plan *wanted, int direction)
{
	for (uint32_t id = 0; id < MAX(tree->slots, wanted->class_slots); id++)
		if (class_differs(tree, id, plan_class(wanted, id)->bps[direction]))
			return true;
	return tree->root != HTB_ROOT_OURS;
}

static bool needs_shards(const struct plan *wanted)
{
	return wanted->class_slots > SHAPE_SHARD_CLASSES;
}

static bool needs_programs(const struct device *device, const struct plan *wanted)
{
	const struct htb *trees = device->trees;

	return !datapath_serves(device->datapath, wanted, trees[SHAPE_INGRESS].link.ifindex) ||
	       (needs_shards(wanted) &&
		!(trees[SHAPE_INGRESS].has_shard_filter && trees[SHAPE_EGRESS].has_shard_filter));
}

bool reconcile_is_needed(const struct device *device, const struct plan *wanted)
{
	const struct link *ifb = &device->trees[SHAPE_INGRESS].link;

	if (!wanted->class_slots)
		return device_is_touched(device);
	return !(ifb->flags & IFF_UP) ||
	       tree_differs(&device->trees[SHAPE_INGRESS], wanted, SHAPE_INGRESS) ||
	       tree_differs(&device->trees[SHAPE_EGRESS], wanted, SHAPE_EGRESS) ||
	       needs_programs(device, wanted) || !datapath_holds(device->datapath, wanted);
}

int reconcile_check(const struct state *state, const struct device *device,
		    const struct plan *wanted, bool force, struct error *error)
{
	const char *name = device->link->name;
	char ifb_name[IF_NAMESIZE];

	if (!wanted->class_slots)
		return 0;
	if (device->trees[SHAPE_EGRESS].has_ingress_qdisc)
		return error_set(
			error, EEXIST,
			"%s has a legacy ingress qdisc, which cannot hold egress filters; remove it with `tc qdisc del dev %s ingress`, and put its filters on clsact",
			name, name);
	for (int direction = 0; direction < SHAPE_DIRECTIONS && !force; direction++) {
		const struct htb *tree = &device->trees[direction];

		if (tree->root == HTB_ROOT_FOREIGN)
			return error_set(
				error, EEXIST,
				"%s has a root qdisc that someone else configured (%s %x:); remove it, or replace it for good with --force",
				tree->link.name, tree->root_kind, tree->root_handle >> 16);
	}
	if (device->filters.taken_priority)
		return error_set(
			error, EEXIST,
			"another program has a filter on %s at priority %u, which tcshape needs; move that filter",
			name, device->filters.taken_priority);
	ifb_name_for(device->link->ifindex, ifb_name);
	if (!device->trees[SHAPE_INGRESS].link.ifindex && links_by_name(&state->links, ifb_name))
		return error_set(
			error, EEXIST,
			"the IFB for %s needs the name %s, which another device has; rename that one",
			name, ifb_name);
	return 0;
}

/*
 * The kernel finds a class that it deletes in a list that starts with the newest, and holds up all
 * other network configuration meanwhile. So classes go a shard at a time, in the reverse order of
 * their making. A shard that stays is no matter: the root goes next.
 */
static void drop_shards(struct netlink *netlink, struct htb *tree)
{
	htb_read_shards(netlink, tree);
	for (uint32_t shard = HTB_SHARDS - 1; shard; shard--)
		if (tree->has_shard[shard])
			htb_delete_shard(netlink, tree, shard);
}

/* The filters go first: a redirect to a missing IFB drops all that it matches. */
static int tear_down(struct netlink *netlink, struct device *device, struct error *error)
{
	const struct link *ifb = &device->trees[SHAPE_INGRESS].link;
	const struct htb *own = &device->trees[SHAPE_EGRESS];
	int status = device->gone ? 0 : filters_detach(device->link, &device->filters, error);

	for (int direction = SHAPE_DIRECTIONS - 1; direction >= 0 && !status; direction--)
		drop_shards(netlink, &device->trees[direction]);
	if (!status && own->root == HTB_ROOT_OURS)
		status = netlink_error(netlink, error, htb_delete_root(netlink, own),
				       "cannot remove HTB from %s", own->link.name);
	if (!status && ifb->ifindex)
		status = netlink_error(netlink, error, ifb_delete(netlink, ifb->ifindex),
				       "cannot delete %s", ifb->name);
	return status;
}

static int provide_ifb(struct netlink *netlink, struct device *device, struct error *error)
{
	struct link *ifb = &device->trees[SHAPE_INGRESS].link;
	int status = ifb->ifindex ? 0 : ifb_add(netlink, device->link->ifindex, ifb);

	if (status == -EOPNOTSUPP)
		return error_set(error, status,
				 "this kernel has no IFB devices: try `modprobe ifb`");
	if (!status && !(ifb->flags & IFF_UP))
		status = ifb_raise(netlink, ifb->ifindex);
	return netlink_error(netlink, error, status, "cannot set up the IFB device %s", ifb->name);
}

static bool shard_is_used(const struct plan *wanted, int direction, uint32_t shard)
{
	for (uint32_t i = 0; i < SHAPE_SHARD_CLASSES; i++)
		if (plan_class(wanted, shard * SHAPE_SHARD_CLASSES + i)->bps[direction])
			return true;
	return false;
}

/* Making a shard just before its classes keeps the kernel's search for it short. */
static int grow_shard(struct netlink *netlink, const struct htb *tree, const struct plan *wanted,
		      int direction, uint32_t shard)
{
	uint32_t first = shard * SHAPE_SHARD_CLASSES;
	int status = 0;

	if (shard && !tree->has_shard[shard] && shard_is_used(wanted, direction, shard)) {
		if (shard % PROGRESS_SHARDS == 0)
			log_info("%s: at class %u of %u", tree->link.name, first,
				 wanted->class_slots);
		status = htb_add_shard(netlink, tree, shard);
	}
	for (uint32_t id = first; id < first + SHAPE_SHARD_CLASSES && !status; id++) {
		uint64_t bps = plan_class(wanted, id)->bps[direction];

		if (bps && class_differs(tree, id, bps))
			status = htb_set_class(netlink, tree, id, bps);
	}
	return status;
}

static int grow_tree(struct netlink *netlink, const struct htb *tree, const struct datapath *fresh,
		     const struct plan *wanted, int direction, struct error *error)
{
	int status = tree->root == HTB_ROOT_OURS ? 0 : htb_add_root(netlink, tree);

	if (status == -ENOENT)
		return error_set(error, status, "this kernel has no HTB: try `modprobe sch_htb`");
	if (!status && fresh && needs_shards(wanted))
		status = htb_set_shard_filter(netlink, tree, fresh->programs[PROGRAM_SHARD]);
	for (uint32_t shard = 0; shard < HTB_SHARDS && !status; shard++)
		status = grow_shard(netlink, tree, wanted, direction, shard);
	return netlink_error(netlink, error, status ?: netlink_flush(netlink),
			     "cannot set up HTB on %s", tree->link.name);
}

static int prune_shard(struct netlink *netlink, const struct htb *tree, const struct plan *wanted,
		       int direction, uint32_t shard)
{
	uint32_t first = shard * SHAPE_SHARD_CLASSES;
	int status = 0;

	if (tree->has_shard[shard] && !shard_is_used(wanted, direction, shard))
		return htb_delete_shard(netlink, tree, shard);
	for (uint32_t id = first; id < first + SHAPE_SHARD_CLASSES && !status; id++)
		if (htb_class(tree, id)->bps && !plan_class(wanted, id)->bps[direction])
			status = htb_delete_class(netlink, tree, id);
	return status;
}

static int prune_tree(struct netlink *netlink, const struct htb *tree, const struct plan *wanted,
		      int direction, struct error *error)
{
	int status = 0;

	for (uint32_t shard = 0; shard < HTB_SHARDS && !status; shard++)
		status = prune_shard(netlink, tree, wanted, direction, shard);
	return netlink_error(netlink, error, status ?: netlink_flush(netlink),
			     "cannot delete a class on %s", tree->link.name);
}

/* Updates the maps in force, or fills those of `fresh` and puts its programs in force. */
static int steer(const struct device *device, struct datapath *fresh, const struct plan *wanted,
		 struct error *error)
{
	int ifb_index = device->trees[SHAPE_INGRESS].link.ifindex;
	int status = datapath_write(fresh ?: device->datapath, wanted, ifb_index);

	if (!status && fresh && device->datapath)
		status = datapath_inherit(fresh, device->datapath, wanted);
	if (status)
		return error_errno(error, status, "cannot update the eBPF maps of %s",
				   device->link->name);
	return fresh ? filters_attach(device->link, ifb_index, fresh->programs, error) : 0;
}

/* A class exists for as long as a packet can be sent to it, so no peer is ever without a limit. */
int reconcile(struct netlink *netlink, struct device *device, const struct plan *wanted,
	      struct error *error)
{
	CLEANUP(datapath_free) struct datapath *fresh = NULL;

	if (!wanted->class_slots)
		return tear_down(netlink, device, error);
	if (needs_programs(device, wanted)) {
		fresh = datapath_load(device->link, wanted, error);
		if (!fresh)
			return -EIO;
	}

	int status = provide_ifb(netlink, device, error);

	for (int direction = 0; direction < SHAPE_DIRECTIONS && !status; direction++)
		status = grow_tree(netlink, &device->trees[direction], fresh, wanted, direction,
				   error);
	status = status ?: steer(device, fresh, wanted, error);
	for (int direction = 0; direction < SHAPE_DIRECTIONS && !status; direction++)
		status = prune_tree(netlink, &device->trees[direction], wanted, direction, error);
	return status;
}

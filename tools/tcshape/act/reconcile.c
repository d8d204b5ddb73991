// SPDX-License-Identifier: BSD-2-Clause
#include "act/reconcile.h"

#include "act/ifb.h"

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
	const struct htb *trees = device->trees;

	if (!wanted->class_slots)
		return device_is_touched(device);
	return !(trees[SHAPE_INGRESS].link.flags & IFF_UP) ||
	       htb_differs(&trees[SHAPE_INGRESS], wanted) ||
	       htb_differs(&trees[SHAPE_EGRESS], wanted) || needs_programs(device, wanted) ||
	       !datapath_holds(device->datapath, wanted);
}

int reconcile_check(const struct state *state, const struct device *device,
		    const struct plan *wanted, bool force, struct error *error)
{
	const char *name = device->link->name;
	const struct link *ifb = &device->trees[SHAPE_INGRESS].link;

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
	if (!ifb->ifindex && links_by_name(&state->links, ifb->name))
		return error_set(
			error, EEXIST,
			"the IFB for %s needs the name %s, which another device has; rename that one",
			name, ifb->name);
	return 0;
}

/* The filters go first: a redirect to a missing IFB drops all that it matches. */
static int tear_down(struct device *device, struct error *error)
{
	struct htb *on_ifb = &device->trees[SHAPE_INGRESS];

	if (filters_detach(device->link, &device->filters, error) ||
	    htb_remove(&device->trees[SHAPE_EGRESS], error) || htb_remove(on_ifb, error))
		return -EIO;
	return on_ifb->link.ifindex ? ifb_delete(on_ifb->netlink, &on_ifb->link, error) : 0;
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
	if (!fresh)
		return 0;
	return filters_attach(device->link, ifb_index, fresh->programs, wanted->mark_mask, error);
}

/* A class exists for as long as a packet can be sent to it, so no peer is ever without a limit. */
int reconcile(struct device *device, const struct plan *wanted, struct error *error)
{
	CLEANUP(datapath_free) struct datapath *fresh = NULL;
	struct htb *on_ifb = &device->trees[SHAPE_INGRESS], *own = &device->trees[SHAPE_EGRESS];

	if (!wanted->class_slots)
		return tear_down(device, error);
	if (needs_programs(device, wanted)) {
		fresh = datapath_load(device->link, wanted, error);
		if (!fresh)
			return -EIO;
	}

	int shard_fd = fresh && needs_shards(wanted) ? fresh->programs[PROGRAM_SHARD] : -1;

	if (ifb_provide(on_ifb->netlink, &on_ifb->link, error) ||
	    htb_grow(on_ifb, wanted, shard_fd, error) || htb_grow(own, wanted, shard_fd, error) ||
	    steer(device, fresh, wanted, error))
		return -EIO;
	return htb_prune(on_ifb, wanted, error) ?: htb_prune(own, wanted, error);
}

// SPDX-License-Identifier: BSD-2-Clause
#include "act/reconcile.h"

#include "act/format1.h"
#include "act/wheel.h"
#include "bpf/tcshape/timing.h"

static bool has_format1(const struct device *device)
{
	return device->root_handle == FORMAT1_ROOT_HANDLE ||
	       device->filters.program_ids[FILTER_FORMAT1];
}

bool reconcile_is_needed(const struct device *device, const struct plan *wanted)
{
	if (!wanted->class_slots)
		return device_is_touched(device);
	return !helpers_are_up(device->helpers) || !device->wheel_is_sound || has_format1(device) ||
	       !datapath_serves(device->datapath, wanted, device->helpers) ||
	       !datapath_holds(device->datapath, wanted);
}

int reconcile_check(const struct state *state, const struct device *device,
		    const struct plan *wanted, bool force, struct error *error)
{
	const char *name = device->link->name;
	uint32_t root = device->ifb_root_handle;

	if (!wanted->class_slots)
		return 0;
	if (device->has_ingress_qdisc)
		return error_set(
			error, EEXIST,
			"%s has a legacy ingress qdisc, which cannot hold egress filters; remove it with `tc qdisc del dev %s ingress`, and put its filters on clsact",
			name, name);
	if (!force && root && root != WHEEL_MAJOR << 16 && root != FORMAT1_ROOT_HANDLE)
		return error_set(
			error, EEXIST,
			"%s has a root qdisc that someone else configured (%x:); remove it, or replace it for good with --force",
			device->helpers[HELPER_IFB].name, root >> 16);
	if (device->filters.taken_priority)
		return error_set(
			error, EEXIST,
			"another program has a filter on %s at priority %u, which tcshape needs; move that filter",
			name, device->filters.taken_priority);
	for (const struct link *helper = device->helpers; helper < device->helpers + HELPER_COUNT;
	     helper++)
		if (!helper->ifindex && links_by_name(&state->links, helper->name))
			return error_set(
				error, EEXIST,
				"shaping %s needs the name %s, which another device has; rename that one",
				name, helper->name);
	return 0;
}

static int remove_format1_root(struct device *device, int ifindex, uint32_t handle,
			       struct error *error)
{
	return handle == FORMAT1_ROOT_HANDLE ? format1_remove(device->netlink, ifindex, error) : 0;
}

/* The filters go first: a redirect to a missing device drops the packet. */
static int tear_down(struct device *device, struct error *error)
{
	if (filters_detach(device->link, &device->filters, FILTER_INGRESS, error) ||
	    remove_format1_root(device, device->link->ifindex, device->root_handle, error) ||
	    remove_format1_root(device, device->helpers[HELPER_IFB].ifindex,
				device->ifb_root_handle, error))
		return -EIO;
	return helpers_delete(device->netlink, device->helpers, error);
}

static int provide_wheel(struct device *device, struct error *error)
{
	const struct link *ifb = &device->helpers[HELPER_IFB];

	if (device->wheel_is_sound)
		return 0;
	if (remove_format1_root(device, ifb->ifindex, device->ifb_root_handle, error) ||
	    wheel_build(device->netlink, ifb->ifindex, device->ifb_root_handle, error))
		return error_prefix(error, EIO, "%s", ifb->name);
	device->ifb_root_handle = WHEEL_MAJOR << 16;
	return 0;
}

static int map_error(const struct device *device, int status, struct error *error)
{
	return status ? error_errno(error, status, "cannot update the eBPF maps of %s",
				    device->link->name)
		      : 0;
}

static int inherit(const struct device *device, const struct datapath *fresh,
		   const struct plan *wanted, bool with_backlog, struct error *error)
{
	if (!device->datapath)
		return 0;

	CLEANUP(free) struct shape_gate *gates = device_read_gates(device, error);

	if (!gates)
		return -EIO;

	int status = datapath_inherit_counters(fresh, gates, device->present, wanted);

	if (!status && with_backlog)
		status = datapath_inherit_backlog(fresh, gates, device->present, wanted);
	return map_error(device, status, error);
}

/* The programs in force go on limiting, and counting, until the new ones take their place. */
static int replace_programs(struct device *device, const struct plan *wanted, struct error *error)
{
	CLEANUP(datapath_free)
	struct datapath *fresh =
		datapath_load(device->link, device->helpers, wanted, device->datapath, error);

	if (!fresh || map_error(device, datapath_write(fresh, wanted, device->helpers), error) ||
	    inherit(device, fresh, wanted, false, error) || provide_wheel(device, error) ||
	    inherit(device, fresh, wanted, true, error) ||
	    filters_attach(device->link, device->helpers, fresh->programs, wanted->mark_mask,
			   error))
		return -EIO;
	return inherit(device, fresh, wanted, false, error);
}

static int update_maps(struct device *device, const struct plan *wanted, struct error *error)
{
	return provide_wheel(device, error)
		       ?: map_error(device,
				    datapath_write(device->datapath, wanted, device->helpers),
				    error);
}

int reconcile(struct device *device, const struct plan *wanted, struct error *error)
{
	if (!wanted->class_slots)
		return tear_down(device, error);
	if (helpers_provide(device->netlink, device->helpers, error))
		return -EIO;

	bool serves = datapath_serves(device->datapath, wanted, device->helpers);

	if ((serves ? update_maps : replace_programs)(device, wanted, error) ||
	    filters_detach(device->link, &device->filters, FILTER_FORMAT1, error))
		return -EIO;
	return remove_format1_root(device, device->link->ifindex, device->root_handle, error);
}

// SPDX-License-Identifier: BSD-2-Clause
#include "observe/state.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "act/ifb.h"
#include "common/array.h"
#include "common/daemon/privilege.h"

#define RUN_FOLDER "/run/vnfkit"
#define LOCK_PATH RUN_FOLDER "/tcshape.lock"
#define READ_ATTEMPTS 100

/* Opening a filter's maps by their ids takes CAP_SYS_ADMIN, which also covers loading programs. */
int state_lock(struct error *error)
{
	if (privilege_require(PRIVILEGE(CAP_NET_ADMIN) | PRIVILEGE(CAP_SYS_ADMIN), error))
		return -EPERM;
	if (mkdir(RUN_FOLDER, 0755) && errno != EEXIST)
		return error_errno(error, errno, "cannot make " RUN_FOLDER);

	CLEANUP(close) int fd = open(LOCK_PATH, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)))
		return error_errno(error, errno, "cannot lock " LOCK_PATH);
	return TAKE_FD(fd);
}

struct device *state_device(const struct state *state, int ifindex)
{
	for (size_t i = 0; i < state->count; i++)
		if (state->devices[i].link->ifindex == ifindex)
			return &state->devices[i];
	return NULL;
}

bool device_is_touched(const struct device *device)
{
	return device->trees[SHAPE_INGRESS].link.ifindex ||
	       device->trees[SHAPE_EGRESS].root == HTB_ROOT_OURS || device->filters.count;
}

static void add_device(struct state *state, const struct link *link)
{
	bool is_ifb = ifb_serves(link);
	const struct link planned = ifb_describe(link->ifindex);
	const struct link *named = is_ifb ? link : links_by_name(&state->links, planned.name);
	const struct link *ifb = named && ifb_serves(named) ? named : &planned;

	state->devices[state->count++] = (struct device){
		.link = link,
		.gone = is_ifb,
		.can_shape = !is_ifb && (link_has_ethernet(link) || link->type == ARPHRD_NONE ||
					 link->type == ARPHRD_RAWIP),
		.trees = { { state->netlink, SHAPE_INGRESS, .link = *ifb },
			   { state->netlink, SHAPE_EGRESS,
			     .link = is_ifb ? (struct link){} : *link } },
		.present = &plan_empty,
	};
}

static int read_qdisc(struct nlmsghdr *reply, void *context)
{
	const struct state *state = context;
	const struct tcmsg *qdisc = nlmsg_data(reply);

	for (size_t i = 0; i < state->count; i++)
		for (int direction = 0; direction < SHAPE_DIRECTIONS; direction++)
			if (state->devices[i].trees[direction].link.ifindex == qdisc->tcm_ifindex)
				htb_note_qdisc(&state->devices[i].trees[direction], reply);
	return 0;
}

static int read_devices(struct state *state, struct error *error)
{
	if (links_read(state->netlink, LINKS_PLAIN, &state->links, error))
		return -EIO;
	state->devices = calloc(state->links.count + 1, sizeof(*state->devices));
	if (!state->devices)
		return error_no_memory(error);
	/* An IFB of ours is part of the device that it serves, while that exists. */
	for (size_t i = 0; i < state->links.count; i++)
		if (!links_by_index(&state->links, ifb_serves(&state->links.items[i])))
			add_device(state, &state->links.items[i]);
	netlink_request(state->netlink, RTM_GETQDISC, NLM_F_DUMP, &(struct tcmsg){},
			sizeof(struct tcmsg));
	return netlink_error(state->netlink, error, netlink_ask(state->netlink, read_qdisc, state),
			     "cannot list the qdiscs");
}

static bool links_remain(const struct state *state)
{
	for (size_t i = 0; i < state->links.count; i++) {
		struct ifreq request = { .ifr_ifindex = state->links.items[i].ifindex };

		if (ioctl(netlink_fd(state->netlink), SIOCGIFNAME, &request) && errno == ENODEV)
			return false;
	}
	return true;
}

/*
 * The kernel resumes a list of qdiscs by position. If a link is deleted meanwhile, the list
 * lacks another's qdiscs, and no flag says so.
 */
static int read_devices_at_rest(struct state *state, struct error *error)
{
	for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
		int status = read_devices(state, error);

		if (status || links_remain(state))
			return status;
		free(TAKE(state->devices));
		state->count = 0;
		links_free(&state->links);
	}
	return error_set(error, EAGAIN, "cannot list the qdiscs: interfaces keep being deleted");
}

/* Names and keys come from the maps. Rates come from HTB, which is what holds them. */
static int read_limits(struct device *device, struct error *error)
{
	if (htb_read_classes(&device->trees[SHAPE_INGRESS], error) ||
	    htb_read_classes(&device->trees[SHAPE_EGRESS], error) ||
	    datapath_adopt(&device->filters, &device->datapath, error))
		return -EIO;
	if (device->datapath)
		device->present = &device->datapath->held;
	for (uint32_t id = 0; id < device->present->class_slots; id++) {
		struct plan_class *class = &device->present->classes[id];

		for (int direction = 0; direction < SHAPE_DIRECTIONS && class->used; direction++)
			class->bps[direction] = htb_class(&device->trees[direction], id)->bps;
	}
	return 0;
}

static int observe(struct state *state, enum state_depth depth, struct error *error)
{
	state->netlink = netlink_open(NETLINK_ROUTE, error);
	if (!state->netlink || read_devices_at_rest(state, error))
		return -EIO;
	ARRAY_FOREACH(device, state->devices, state->count) {
		const struct link *link = device->link;
		bool may_have = depth == STATE_REMAINS || device->trees[SHAPE_EGRESS].has_clsact ||
				device_is_touched(device);
		int status = may_have ? filters_read(link->ifindex, &device->filters) : 0;

		if (status)
			return error_errno(error, status, "%s: cannot read the filters",
					   link->name);
		if (depth == STATE_DETAIL && read_limits(device, error))
			return error_prefix(error, EIO, "%s", link->name);
		state->misplaced |= device->filters.misplaced;
	}
	return 0;
}

struct state *state_observe(enum state_depth depth, struct error *error)
{
	CLEANUP(state_free) struct state *state = error_calloc(sizeof(*state), error);

	return !state || observe(state, depth, error) ? NULL : TAKE(state);
}

void state_free(struct state *state)
{
	if (!state)
		return;
	for (size_t i = 0; i < state->count; i++) {
		for (int direction = 0; direction < SHAPE_DIRECTIONS; direction++)
			free(state->devices[i].trees[direction].classes);
		datapath_free(state->devices[i].datapath);
	}
	free(state->devices);
	links_free(&state->links);
	netlink_close(state->netlink);
	free(state);
}

// SPDX-License-Identifier: BSD-2-Clause
#include "observe/state.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "act/ifb.h"
#include "common/daemon/privilege.h"

#define RUN_FOLDER "/run/vnfkit"
#define LOCK_PATH RUN_FOLDER "/tcshape.lock"
#define READ_ATTEMPTS 100

/* Opening a filter's maps by their ids takes CAP_SYS_ADMIN, which also covers loading programs. */
static int require_privilege(struct error *error)
{
	return privilege_require(PRIVILEGE(CAP_NET_ADMIN) | PRIVILEGE(CAP_SYS_ADMIN), error);
}

int state_lock(struct error *error)
{
	if (require_privilege(error))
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
	       device->trees[SHAPE_EGRESS].root == HTB_ROOT_OURS || filters_count(&device->filters);
}

static const struct link *find_ifb(const struct links *links, int served_ifindex)
{
	char name[IF_NAMESIZE];

	ifb_name_for(served_ifindex, name);

	const struct link *link = links_by_name(links, name);

	return link && ifb_serves(link) ? link : NULL;
}

static void add_device(struct state *state, const struct link *link)
{
	int served = ifb_serves(link);

	if (served && links_by_index(&state->links, served))
		return;

	struct device *device = &state->devices[state->count++];
	const struct link *ifb = served ? link : find_ifb(&state->links, link->ifindex);

	device->link = link;
	device->gone = served;
	device->can_shape = !served && (link_has_ethernet(link) || link->type == ARPHRD_NONE ||
					link->type == ARPHRD_RAWIP);
	if (ifb)
		device->trees[SHAPE_INGRESS].link = *ifb;
	if (!device->gone)
		device->trees[SHAPE_EGRESS].link = *link;
}

static int read_devices(struct state *state, struct error *error)
{
	size_t count = 0;

	if (links_read(state->netlink, LINKS_PLAIN, &state->links, error))
		return -EIO;

	CLEANUP(free) struct htb **trees = calloc(state->links.count + 1, sizeof(*trees));

	state->devices = calloc(state->links.count + 1, sizeof(*state->devices));
	if (!trees || !state->devices)
		return error_no_memory(error);
	for (size_t i = 0; i < state->links.count; i++)
		add_device(state, &state->links.items[i]);
	for (size_t i = 0; i < state->count; i++)
		for (int direction = 0; direction < SHAPE_DIRECTIONS; direction++)
			if (state->devices[i].trees[direction].link.ifindex)
				trees[count++] = &state->devices[i].trees[direction];
	return netlink_error(state->netlink, error, htb_read_roots(state->netlink, trees, count),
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
static int describe(struct device *device)
{
	const struct datapath *datapath = device->datapath;
	struct plan *present = &device->present;

	present->classes = calloc(datapath->capacity[MAP_CLASSES], sizeof(*present->classes));
	present->matches = calloc(datapath->match_count + 1, sizeof(*present->matches));
	if (!present->classes || !present->matches)
		return -ENOMEM;
	memcpy(present->matches, datapath->matches, datapath->match_count * sizeof(struct match));
	present->match_count = datapath->match_count;
	present->mark_mask = datapath->settings.mark_mask;
	present->flags = datapath->settings.flags;
	present->class_slots = SHAPE_CLASS_FIRST_PEER;
	for (uint32_t id = 0; id < datapath->capacity[MAP_CLASSES]; id++) {
		const struct shape_class *stored = &datapath->classes[id];
		struct plan_class *class = &present->classes[id];

		class->used = stored->naming != SHAPE_UNNAMED || stored->limit[SHAPE_EGRESS].cost;
		if (!class->used)
			continue;
		class->id.naming = stored->naming;
		memcpy(class->id.text, stored->name, sizeof(stored->name) - 1);
		for (int direction = 0; direction < SHAPE_DIRECTIONS; direction++)
			class->bps[direction] = htb_class(&device->trees[direction], id)->bps;
		present->class_slots = id + 1;
	}
	return 0;
}

static int read_device(struct netlink *netlink, struct device *device, enum state_depth depth,
		       struct error *error)
{
	int status = 0;

	if (device->trees[SHAPE_EGRESS].has_clsact || device_is_touched(device))
		status = filters_read(device->link->ifindex, &device->filters);
	if (status || depth == STATE_OUTLINE)
		return status ? error_errno(error, status, "cannot read the filters") : 0;
	for (int direction = 0; direction < SHAPE_DIRECTIONS && !status; direction++)
		status = htb_read_classes(netlink, &device->trees[direction]);
	if (status)
		return netlink_error(netlink, error, status, "cannot read the classes");
	if (datapath_adopt(&device->filters, &device->datapath, error))
		return -EIO;
	return device->datapath && describe(device) ? error_no_memory(error) : 0;
}

static int observe(struct state *state, enum state_depth depth, struct error *error)
{
	state->netlink = netlink_open(NETLINK_ROUTE, error);
	if (!state->netlink || read_devices_at_rest(state, error))
		return -EIO;
	for (size_t i = 0; i < state->count; i++)
		if (read_device(state->netlink, &state->devices[i], depth, error))
			return error_prefix(error, EIO, "%s", state->devices[i].link->name);
	return 0;
}

struct state *state_observe(enum state_depth depth, struct error *error)
{
	CLEANUP(state_free) struct state *state = calloc(1, sizeof(*state));

	if (!state) {
		error_format(error, "out of memory");
		return NULL;
	}
	return require_privilege(error) || observe(state, depth, error) ? NULL : TAKE(state);
}

void state_free(struct state *state)
{
	if (!state)
		return;
	for (size_t i = 0; i < state->count; i++) {
		for (int direction = 0; direction < SHAPE_DIRECTIONS; direction++)
			htb_free(&state->devices[i].trees[direction]);
		datapath_free(state->devices[i].datapath);
		plan_free(&state->devices[i].present);
	}
	free(state->devices);
	links_free(&state->links);
	netlink_close(state->netlink);
	free(state);
}

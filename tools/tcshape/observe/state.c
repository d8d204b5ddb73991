// SPDX-License-Identifier: BSD-2-Clause
#include "observe/state.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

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

struct device *state_device(const struct state *state, int index)
{
	for (size_t i = 0; i < state->count; i++)
		if (state->devices[i].link->index == index)
			return &state->devices[i];
	return NULL;
}

bool device_is_touched(const struct device *device)
{
	return device->trees[SHAPE_INGRESS].link.index ||
	       device->trees[SHAPE_EGRESS].root == HTB_ROOT_OURS || filters_count(&device->filters);
}

static void add_device(struct state *state, const struct link *link)
{
	if (link->ifb_of && links_by_index(&state->links, link->ifb_of))
		return;

	struct device *device = &state->devices[state->count++];
	const struct link *ifb = link->ifb_of ? link : links_ifb_of(&state->links, link->index);

	device->link = link;
	device->gone = link->ifb_of;
	if (ifb)
		device->trees[SHAPE_INGRESS].link = *ifb;
	if (!device->gone)
		device->trees[SHAPE_EGRESS].link = *link;
}

static int read_devices(struct state *state)
{
	int status = links_read(state->rtnl, &state->links);
	size_t count = 0;

	if (status)
		return status;

	CLEANUP(free) struct htb **trees = calloc(state->links.count + 1, sizeof(*trees));

	state->devices = calloc(state->links.count + 1, sizeof(*state->devices));
	if (!trees || !state->devices)
		return -ENOMEM;
	for (size_t i = 0; i < state->links.count; i++)
		add_device(state, &state->links.items[i]);
	for (size_t i = 0; i < state->count; i++)
		for (int direction = 0; direction < SHAPE_DIRECTIONS; direction++)
			if (state->devices[i].trees[direction].link.index)
				trees[count++] = &state->devices[i].trees[direction];
	return htb_read_roots(state->rtnl, trees, count);
}

/*
 * The kernel resumes a list of qdiscs by position. If a link is deleted meanwhile, the list
 * lacks another's qdiscs, and no flag says so.
 */
static int read_devices_at_rest(struct state *state)
{
	for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
		int status = read_devices(state);

		if (status || links_remain(state->rtnl, &state->links))
			return status;
		free(TAKE(state->devices));
		state->count = 0;
		links_free(&state->links);
	}
	return -EAGAIN;
}

static int read_outline(struct state *state)
{
	int status = read_devices_at_rest(state);

	for (size_t i = 0; i < state->count && !status; i++) {
		struct device *device = &state->devices[i];

		if (device->trees[SHAPE_EGRESS].has_clsact)
			status = filters_read(state->rtnl, device->link, &device->filters);
	}
	return status;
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

static int read_detail(struct rtnl *rtnl, struct device *device, struct error *error)
{
	for (int direction = 0; direction < SHAPE_DIRECTIONS; direction++) {
		int status = htb_read_classes(rtnl, &device->trees[direction]);

		if (status)
			return error_set(error, status, "cannot read the classes: %s",
					 rtnl_why(rtnl, status));
	}
	if (datapath_adopt(&device->filters, &device->datapath, error))
		return -EIO;
	return device->datapath && describe(device) ? error_no_memory(error) : 0;
}

static int observe(struct state *state, enum state_depth depth, struct error *error)
{
	state->rtnl = rtnl_open();
	if (!state->rtnl)
		return error_errno(error, errno, "cannot open a routing socket");

	int status = read_outline(state);

	if (status)
		return error_set(error, status, "cannot read the interfaces and their qdiscs: %s",
				 rtnl_why(state->rtnl, status));
	for (size_t i = 0; i < state->count && depth == STATE_DETAIL; i++)
		if (read_detail(state->rtnl, &state->devices[i], error))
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
	rtnl_close(state->rtnl);
	free(state);
}

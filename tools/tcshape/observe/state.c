// SPDX-License-Identifier: BSD-2-Clause
#include "observe/state.h"

#include <fcntl.h>
#include <linux/pkt_sched.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "act/format1.h"
#include "act/wheel.h"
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
	for (enum helper helper = 0; helper < HELPER_COUNT; helper++)
		if (device->helpers[helper].ifindex)
			return true;
	return device->root_handle == FORMAT1_ROOT_HANDLE || device->filters.count ||
	       device->filters.program_ids[FILTER_FORMAT1];
}

/* Our helpers are part of the device that they serve. Once that is gone, the first stands for it.
 */
static void add_device(struct state *state, const struct link *link)
{
	int served = helper_serves(link);
	struct device device = {
		.link = link,
		.gone = served,
		.can_shape = !served && (link_has_ethernet(link) || link->type == ARPHRD_NONE ||
					 link->type == ARPHRD_RAWIP),
		.netlink = state->netlink,
		.present = &plan_empty,
	};
	const struct link *first = NULL;

	if (served && links_by_index(&state->links, served))
		return;
	for (enum helper helper = 0; helper < HELPER_COUNT; helper++) {
		const struct link planned = helper_describe(helper, served ?: link->ifindex);
		const struct link *named = links_by_name(&state->links, planned.name);

		named = named && helper_serves(named) ? named : NULL;
		first = first ?: named;
		device.helpers[helper] = named ? *named : planned;
	}
	if (!served || first == link)
		state->devices[state->count++] = device;
}

static int read_qdisc(struct nlmsghdr *reply, void *context)
{
	const struct state *state = context;
	const struct tcmsg *qdisc = nlmsg_data(reply);
	struct nlattr *kind = nlmsg_find_attr(reply, sizeof(*qdisc), TCA_KIND);

	for (size_t i = 0; kind && i < state->count; i++) {
		struct device *device = &state->devices[i];
		bool own = !device->gone && device->link->ifindex == qdisc->tcm_ifindex;

		if (own && qdisc->tcm_parent == TC_H_CLSACT) {
			device->has_clsact = nla_strcmp(kind, "clsact") == 0;
			device->has_ingress_qdisc = !device->has_clsact;
		}
		if (qdisc->tcm_parent != TC_H_ROOT)
			continue;
		if (own && nla_strcmp(kind, "htb") == 0)
			device->root_handle = qdisc->tcm_handle;
		if (device->helpers[HELPER_IFB].ifindex == qdisc->tcm_ifindex)
			device->ifb_root_handle = qdisc->tcm_handle;
	}
	return 0;
}

static int read_devices(struct state *state, struct error *error)
{
	if (links_read(state->netlink, LINKS_PLAIN, &state->links, error))
		return -EIO;
	state->devices = calloc(state->links.count + 1, sizeof(*state->devices));
	if (!state->devices)
		return error_no_memory(error);
	for (size_t i = 0; i < state->links.count; i++)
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

/* In the first format, this also fills in the rates of the datapath's classes. */
struct shape_gate *device_read_gates(const struct device *device, struct error *error)
{
	const struct datapath *datapath = device->datapath;
	const uint32_t roots[SHAPE_DIRECTIONS] = { device->ifb_root_handle, device->root_handle };
	const int holders[SHAPE_DIRECTIONS] = { device->helpers[HELPER_IFB].ifindex,
						device->link->ifindex };
	CLEANUP(free) struct shape_gate *gates = datapath_read_gates(datapath);

	if (!gates)
		return error_null_errno(error, errno, "cannot read the counters of %s",
					device->link->name);
	for (int way = 0; way < SHAPE_DIRECTIONS && datapath->settings.version == 1; way++) {
		struct format1_reading reading = { way, datapath->capacity[MAP_CLASSES],
						   datapath->classes, gates };

		if (roots[way] == FORMAT1_ROOT_HANDLE &&
		    format1_read(device->netlink, holders[way], &reading, error))
			return NULL;
	}
	return TAKE(gates);
}

static int read_limits(struct device *device, struct error *error)
{
	if (wheel_check(device->netlink, device->helpers[HELPER_IFB].ifindex,
			device->ifb_root_handle, &device->wheel_is_sound, error) ||
	    datapath_adopt(&device->filters, &device->datapath, error))
		return -EIO;

	struct datapath *datapath = device->datapath;

	if (datapath)
		device->present = &datapath->held;
	if (!datapath || datapath->settings.version != 1)
		return 0;

	CLEANUP(free) struct shape_gate *gates = device_read_gates(device, error);

	for (uint32_t id = 0; id < datapath->held.class_slots; id++)
		if (datapath->held.classes[id].used)
			datapath->held.classes[id].terms = datapath->classes[id].terms;
	return gates ? 0 : -EIO;
}

static int observe(struct state *state, enum state_depth depth, struct error *error)
{
	state->netlink = netlink_open(NETLINK_ROUTE, error);
	if (!state->netlink || read_devices_at_rest(state, error))
		return -EIO;
	ARRAY_FOREACH(device, state->devices, state->count) {
		const struct link *link = device->link;
		bool may_have =
			depth == STATE_REMAINS || device->has_clsact || device_is_touched(device);
		int status = may_have ? filters_read(device->gone ? 0 : link->ifindex,
						     device->helpers, &device->filters)
				      : 0;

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
	for (size_t i = 0; i < state->count; i++)
		datapath_free(state->devices[i].datapath);
	free(state->devices);
	links_free(&state->links);
	netlink_close(state->netlink);
	free(state);
}

// SPDX-License-Identifier: BSD-2-Clause
#include "act/hooks.h"

#include "act/map_sync.h"
#include "bpf/suite.h"
#include "pipeline/attach.h"
#include "common/log.h"

/* In the order of attaching: XDP counts on tc being behind it. */
enum hook_kind {
	KIND_INGRESS,
	KIND_EGRESS,
	KIND_XDP,
	KIND_COUNT,
};

static const char *const kind_names[] = { "tc ingress", "tc egress", "XDP" };

struct hook {
	struct hook *next;
	int ifindex;
	enum hook_kind kind;
	bool ours; /* it has run this process's program */
	bool passed_over;
};

struct hooks {
	struct hook *list; /* the latest first */
	uint32_t earlier_program;
};

static struct attach_point point_of(int ifindex, enum hook_kind kind)
{
	return (struct attach_point){ ifindex, kind == KIND_EGRESS,
				      kind == KIND_EGRESS ? SUITE_PRIORITY_LBD_EGRESS
							  : SUITE_PRIORITY_LBD };
}

static struct hook *note_hook(struct hooks *hooks, int ifindex, enum hook_kind kind)
{
	struct hook *hook;

	for (hook = hooks->list; hook; hook = hook->next) {
		if (hook->ifindex == ifindex && hook->kind == kind)
			return hook;
	}
	hook = malloc(sizeof(*hook));
	if (hook) {
		*hook = (struct hook){ hooks->list, ifindex, .kind = kind };
		hooks->list = hook;
	}
	return hook;
}

static int discover_link(struct hooks *hooks, int ifindex, struct error *error)
{
	for (enum hook_kind kind = KIND_INGRESS; kind < KIND_COUNT; kind++) {
		struct attach_point point = point_of(ifindex, kind);
		CLEANUP(close) int xdp_fd = -1;

		if (kind == KIND_XDP)
			xdp_fd = attach_xdp_open(ifindex, DATAPATH_XDP_NAME);
		if (kind == KIND_XDP ? xdp_fd < 0
				     : attach_tc_query(&point, &hooks->earlier_program) < 0)
			continue;
		if (!note_hook(hooks, ifindex, kind))
			return error_no_memory(error);
	}
	return 0;
}

struct hooks *hooks_discover(struct error *error)
{
	CLEANUP(network_free) struct network *network = network_observe(NULL, 0, error);
	CLEANUP(hooks_free) struct hooks *hooks = network ? calloc(1, sizeof(*hooks)) : NULL;

	if (network && !hooks)
		error_format(error, "out of memory");
	for (size_t i = 0; hooks && i < network->links.count; i++) {
		if (discover_link(hooks, network->links.items[i].ifindex, error) < 0)
			return NULL;
	}
	return TAKE(hooks);
}

void hooks_free(struct hooks *hooks)
{
	while (hooks && hooks->list) {
		struct hook *hook = hooks->list;

		hooks->list = hook->next;
		free(hook);
	}
	free(hooks);
}

uint32_t hooks_earlier_program(const struct hooks *hooks)
{
	return hooks->earlier_program;
}

static int hook_failed(const char *action, const struct hook *hook, int code, struct error *error)
{
	char name[IF_NAMESIZE];
	const char *cause = attach_strerror(code);

	if (hook->kind == KIND_XDP && code != -EBUSY && code != -EPERM)
		cause = "its driver has no XDP, or none at this MTU or with these offloads: set hook = tc";
	return error_set(error, code, "cannot %s %s at %s: %s", action,
			 if_indextoname(hook->ifindex, name) ?: "an interface",
			 kind_names[hook->kind], cause);
}

int hooks_succeed_xdp(struct hooks *hooks, int xdp_fd, struct error *error)
{
	for (struct hook *hook = hooks->list; hook; hook = hook->next) {
		if (hook->kind != KIND_XDP)
			continue;

		CLEANUP(close) int earlier = attach_xdp_open(hook->ifindex, DATAPATH_XDP_NAME);
		int result = 0;

		if (earlier >= 0)
			result = xdp_fd >= 0 ? attach_xdp_ensure(hook->ifindex, xdp_fd)
					     : attach_xdp_remove(hook->ifindex, earlier);
		if (result < 0)
			return hook_failed("take over", hook, result, error);
	}
	return 0;
}

static bool is_wanted(const struct interface *interface, enum hook_kind kind, bool with_xdp)
{
	if (kind == KIND_XDP)
		return with_xdp && interface->balanced && interface->ethernet;
	/* What loopback sends it also receives, so one hook there sees both directions. */
	if (interface->loopback)
		return kind == KIND_INGRESS && interface->local_traffic;
	return kind == KIND_INGRESS ? interface->balanced : interface->local_traffic;
}

void hooks_forget_deleted(struct hooks *hooks, const struct network *network)
{
	for (struct hook **at = &hooks->list, *hook; (hook = *at);) {
		if (network_interface(network, hook->ifindex)) {
			at = &hook->next;
			continue;
		}
		*at = hook->next;
		free(hook);
	}
}

int hooks_detach(struct hooks *hooks, const struct network *network, int xdp_fd,
		 struct error *error)
{
	int outcome = 0;

	for (struct hook **at = &hooks->list, *hook; (hook = *at);) {
		const struct interface *interface =
			network ? network_interface(network, hook->ifindex) : NULL;
		struct attach_point point = point_of(hook->ifindex, hook->kind);
		int result = 0;

		if (interface && is_wanted(interface, hook->kind, xdp_fd >= 0)) {
			at = &hook->next;
			continue;
		}
		if (hook->kind != KIND_XDP)
			result = attach_tc_remove(&point);
		else if (xdp_fd >= 0)
			result = attach_xdp_remove(hook->ifindex, xdp_fd);
		if (result < 0) {
			outcome = hook_failed("detach from", hook, result, error);
			at = &hook->next;
			continue;
		}
		*at = hook->next;
		free(hook);
	}
	return outcome;
}

static int pass_over(struct hook *hook, int code)
{
	struct error refusal;

	hook_failed("attach to", hook, code, &refusal);
	if (!hook->passed_over)
		log_warning("%s", refusal.text);
	hook->passed_over = true;
	return 0;
}

/* Returns 1 if the hook is in place, and 0 if it is passed over. */
static int attach(struct hooks *hooks, const struct datapath *datapath,
		  const struct interface *interface, enum hook_kind kind, bool strict,
		  struct error *error)
{
	struct attach_point point = point_of(interface->link->ifindex, kind);
	struct hook *hook = note_hook(hooks, interface->link->ifindex, kind);
	int result;

	if (!hook)
		return error_no_memory(error);
	if (kind == KIND_XDP)
		result = attach_xdp_ensure(interface->link->ifindex, datapath->xdp_fd);
	else
		result = attach_tc_ensure(&point, kind == KIND_EGRESS ? datapath->egress_fd
								      : datapath->ingress_fd);
	if (result < 0 && !strict && interface->autodetected && !hook->ours)
		return pass_over(hook, result);
	if (result < 0)
		return hook_failed("attach to", hook, result, error);
	if (result > 0 && hook->ours)
		log_warning("someone removed the datapath from %s at %s; it is back",
			    interface->link->name, kind_names[kind]);
	hook->ours = true;
	return 1;
}

int hooks_attach(struct hooks *hooks, const struct datapath *datapath,
		 const struct network *network, bool strict, struct error *error)
{
	int outcome = 0;

	map_sync_links(&datapath->tables, network);
	/* One interface that refuses must not keep the others from being served. */
	for (size_t i = 0; i < network->links.count; i++) {
		const struct interface *interface = &network->interfaces[i];
		int result = 0;

		for (enum hook_kind kind = KIND_INGRESS; kind < KIND_COUNT && result >= 0; kind++) {
			if (is_wanted(interface, kind, datapath->xdp_fd >= 0))
				result = attach(hooks, datapath, interface, kind, strict, error);
		}
		outcome = result < 0 ? -EIO : outcome;
	}
	if (datapath->xdp_fd >= 0)
		map_sync_xdp(&datapath->tables, network);
	return outcome;
}

// SPDX-License-Identifier: BSD-2-Clause
#include "act/hooks.h"

#include "act/map_sync.h"
#include "bpf/suite.h"
#include "common/log.h"
#include "common/text.h"

/* In the order of attaching: XDP counts on tc being behind it. */
static const struct hook_kind {
	uint32_t type, priority;
	const char *program, *name;
} kinds[] = {
	{ VNF_HOOK_INGRESS, SUITE_PRIORITY_LBD, "lbd_ingress", "tc ingress" },
	{ VNF_HOOK_EGRESS, SUITE_PRIORITY_LBD_EGRESS, "lbd_egress", "tc egress" },
	{ VNF_HOOK_XDP, 0, "lbd_xdp", "XDP" },
};

static struct vnf_hook hook_at(const struct link *link, const struct hook_kind *kind)
{
	return (struct vnf_hook){ link->ifindex, kind->type, .priority = kind->priority };
}

static int program_for(const struct datapath *datapath, const struct hook_kind *kind)
{
	if (kind->type == VNF_HOOK_XDP)
		return datapath->xdp_fd;
	return kind->type == VNF_HOOK_EGRESS ? datapath->egress_fd : datapath->ingress_fd;
}

struct vnf_hooks *hooks_adopt(const struct network *network, uint32_t *earlier, struct error *error)
{
	CLEANUP(vnf_hooks_free) struct vnf_hooks *hooks = NULL;
	int result = vnf_hooks_new(&hooks);

	*earlier = 0;
	for (size_t i = 0; i < network->links.count * ARRAY_SIZE(kinds) && result >= 0; i++) {
		const struct hook_kind *kind = &kinds[i % ARRAY_SIZE(kinds)];
		struct vnf_hook hook = hook_at(&network->links.items[i / ARRAY_SIZE(kinds)], kind);
		uint32_t id;

		result = vnf_hooks_adopt(hooks, &hook, kind->program, &id);
		if (result >= 0 && kind->type != VNF_HOOK_XDP)
			*earlier = id;
		if (result == -ENOENT || result == -EBUSY || result == -ENODEV)
			result = 0;
	}
	if (result >= 0)
		return TAKE(hooks);
	return error_null(error, "cannot look for an earlier lbd's datapath: %s",
			  vnf_strerror(result));
}

static int refused(const struct link *link, const struct hook_kind *kind, int code,
		   struct error *error)
{
	bool by_driver = kind->type == VNF_HOOK_XDP && code != -EBUSY && code != -EPERM;

	return error_set(error, code, "cannot attach to %s at %s: %s%s", link->name, kind->name,
			 vnf_strerror(code), by_driver ? ": set hook = tc" : "");
}

static int attach(struct vnf_hooks *hooks, const struct datapath *datapath,
		  const struct interface *interface, const struct hook_kind *kind, bool strict,
		  struct error *error)
{
	const struct link *link = interface->link;
	struct vnf_hook hook = hook_at(link, kind);
	int result = vnf_hooks_attach(hooks, &hook, program_for(datapath, kind));
	unsigned int refusals = vnf_hooks_refusals(hooks, &hook);
	struct error refusal;

	if (result == VNF_HOOK_RESTORED)
		log_warning("someone removed the datapath from %s at %s; it is back", link->name,
			    kind->name);
	if (result == VNF_HOOK_MOVED)
		log_info("moved the datapath on %s at %s, to keep its place among other programs",
			 link->name, kind->name);
	if (result == VNF_HOOK_BEHIND)
		log_warning(
			"%s: another tool's program runs first at %s, and may keep packets from lbd: if tcshape limits it, apply those limits again",
			link->name, kind->name);
	if (result >= 0)
		return 0;
	if (kind->type == VNF_HOOK_XDP && !interface->named) {
		if (refusals == 1)
			log_warning("cannot attach to %s at XDP, so it is served at tc: %s",
				    link->name, vnf_strerror(result));
		return 0;
	}
	if (!interface->spare && (strict || !interface->autodetected || !refusals))
		return refused(link, kind, result, error);
	refused(link, kind, result, &refusal);
	if (refusals == 1)
		log_warning("%s", refusal.text);
	return 0;
}

static bool is_at_tc(UNUSED void *context, const struct vnf_hook *hook)
{
	return hook->type != VNF_HOOK_XDP;
}

struct detacher {
	vnf_hook_keep_fn *keep;
	const struct network *network;
	int ifindex; /* of the last hook that was to go */
};

static bool note_unless_kept(void *context, const struct vnf_hook *hook)
{
	struct detacher *detacher = context;
	bool kept = detacher->keep && detacher->keep((void *)detacher->network, hook);

	detacher->ifindex = kept ? detacher->ifindex : hook->ifindex;
	return kept;
}

/* Only the hooks that resisted are left to the second try, which so finds one to name. */
static int detach_all_but(struct vnf_hooks *hooks, vnf_hook_keep_fn *keep,
			  const struct network *network, struct error *error)
{
	struct detacher detacher = { keep, network, 0 };
	char name[IF_NAMESIZE] = "an interface";
	int result = vnf_hooks_detach(hooks, keep, (void *)network);

	if (result)
		result = vnf_hooks_detach(hooks, note_unless_kept, &detacher);
	if (!result)
		return 0;

	const struct link *link =
		network ? links_by_index(&network->links, detacher.ifindex) : NULL;

	if (!link)
		if_indextoname(detacher.ifindex, name);
	return error_set(error, result, "cannot detach from %s: %s", link ? link->name : name,
			 vnf_strerror(result));
}

int hooks_take_over(struct vnf_hooks *hooks, const struct datapath *datapath,
		    const struct network *network, struct error *error)
{
	for (size_t i = 0; i < network->links.count * ARRAY_SIZE(kinds); i++) {
		const struct hook_kind *kind = &kinds[i % ARRAY_SIZE(kinds)];
		const struct interface *interface = &network->interfaces[i / ARRAY_SIZE(kinds)];
		struct vnf_hook hook = hook_at(interface->link, kind);

		if (program_for(datapath, kind) >= 0 &&
		    vnf_hook_find(&hook, kind->program, &(uint32_t){ 0 }) >= 0 &&
		    attach(hooks, datapath, interface, kind, true, error) < 0)
			return -EIO;
	}
	return datapath->xdp_fd < 0 ? detach_all_but(hooks, is_at_tc, network, error) : 0;
}

static bool is_wanted(const struct interface *interface, uint32_t type)
{
	if (type == VNF_HOOK_XDP)
		return network_wants_xdp(interface);
	/* What loopback sends it also receives, so one hook there sees both directions. */
	if (interface->loopback)
		return interface->verdicts ||
		       (type == VNF_HOOK_INGRESS && interface->local_traffic);
	return type == VNF_HOOK_INGRESS ? interface->balanced : interface->local_traffic;
}

static bool has_link(void *network, const struct vnf_hook *hook)
{
	return network_interface(network, hook->ifindex);
}

static bool is_needed(void *network, const struct vnf_hook *hook)
{
	return has_link(network, hook) &&
	       is_wanted(network_interface(network, hook->ifindex), hook->type);
}

void hooks_forget_deleted(struct vnf_hooks *hooks, const struct network *network)
{
	vnf_hooks_detach(hooks, has_link, (void *)network);
}

int hooks_detach(struct vnf_hooks *hooks, const struct network *network, struct error *error)
{
	return detach_all_but(hooks, network ? is_needed : NULL, network, error);
}

bool hooks_passed_over(const struct vnf_hooks *hooks, const struct link *link)
{
	struct vnf_hook ingress = hook_at(link, &kinds[0]);

	return vnf_hooks_refusals(hooks, &ingress);
}

int hooks_attach(struct vnf_hooks *hooks, const struct datapath *datapath,
		 const struct network *network, const char *required, struct error *error)
{
	int outcome = 0;

	map_sync_links(&datapath->tables, network);
	/* One interface that refuses must not keep the others from being served. */
	for (size_t i = 0; i < network->links.count; i++) {
		const struct interface *interface = &network->interfaces[i];
		int result = 0;

		for (size_t kind = 0; kind < ARRAY_SIZE(kinds) && result >= 0; kind++) {
			bool strict = !required || (kinds[kind].type != VNF_HOOK_XDP &&
						    text_has_word(required, interface->link->name));

			if (program_for(datapath, &kinds[kind]) >= 0 &&
			    is_wanted(interface, kinds[kind].type))
				result = attach(hooks, datapath, interface, &kinds[kind], strict,
						error);
		}
		outcome = result < 0 ? -EIO : outcome;
	}
	if (datapath->xdp_fd >= 0)
		map_sync_xdp(&datapath->tables, network);
	return outcome;
}

// SPDX-License-Identifier: BSD-2-Clause
#include "act/filters.h"

#include <bpf/bpf.h>
#include <vnf/hooks.h>

#include "bpf/suite.h"
#include "common/net/coexist.h"

DEFINE_CLEANUP(struct vnf_hooks *, vnf_hooks_free)

static const char *const program_names[FILTER_COUNT + 1] = {
	"tcshape_return",  "tcshape_return", "tcshape_wait",
	"tcshape_ingress", "tcshape_egress", "tcshape_to_ifb",
};

/* To find or remove a redirect, any IFB will do. */
static struct vnf_hook hook_of(int ifindex, const struct link *helpers, enum filter filter)
{
	struct vnf_hook hook = { ifindex, VNF_HOOK_INGRESS,
				 .priority = SUITE_PRIORITY_SHAPE_CLASSIFY };

	if (filter < FILTER_INGRESS)
		hook.ifindex =
			helpers[filter == FILTER_RETURN ? HELPER_RETURN : HELPER_WAIT].ifindex;
	if (filter == FILTER_WAIT || filter == FILTER_EGRESS)
		hook.type = VNF_HOOK_EGRESS;
	if (filter == FILTER_WAIT || filter == FILTER_FORMAT1) {
		hook.priority = SUITE_PRIORITY_SHAPE_REDIRECT;
		hook.ifb_ifindex = filter == FILTER_WAIT ? helpers[HELPER_IFB].ifindex ?: -1 : -1;
	}
	return hook;
}

int filters_read(int ifindex, const struct link helpers[HELPER_COUNT], struct filters *filters)
{
	*filters = (struct filters){ 0 };
	for (enum filter filter = 0; filter <= FILTER_FORMAT1; filter++) {
		struct vnf_hook hook = hook_of(ifindex, helpers, filter);
		uint32_t *id = &filters->program_ids[filter];
		int status = vnf_hook_find(&hook, program_names[filter], id);

		/* It may be where limits on marks belong. */
		hook.after_filters = true;
		if (status > 0)
			status = vnf_hook_find(&hook, program_names[filter], id);
		if (filter == FILTER_FORMAT1) {
			*id = status < 0 ? 0 : *id;
			break;
		}
		filters->count += status >= 0;
		filters->misplaced |= status > 0;
		if (status == -EBUSY)
			filters->taken_priority = hook.priority;
		else if (status < 0 && status != -ENOENT && status != -ENODEV)
			return status;
	}
	return 0;
}

uint32_t filters_lbd_traits(const struct link *link)
{
	const struct vnf_hook hook = { link->ifindex, VNF_HOOK_INGRESS,
				       .priority = SUITE_PRIORITY_LBD };
	uint32_t program_id, zero = 0, traits;

	if (vnf_hook_find(&hook, NULL, &program_id) < 0)
		return 0;

	CLEANUP(close) int map = vnf_program_open_map(program_id, COEXIST_MAP_NAME);

	if (map < 0 || bpf_map_lookup_elem(map, &zero, &traits) < 0)
		return 0;
	return link_has_ethernet(link) ? traits : traits & ~COEXIST_XDP;
}

int filters_attach(const struct link *link, const struct link helpers[HELPER_COUNT],
		   const int program_fds[FILTER_COUNT], bool has_marks, struct error *error)
{
	CLEANUP(vnf_hooks_free) struct vnf_hooks *hooks = NULL;
	int status = vnf_hooks_new(&hooks);

	for (enum filter filter = 0; filter < FILTER_COUNT && status >= 0; filter++) {
		struct vnf_hook hook = hook_of(link->ifindex, helpers, filter);

		hook.after_filters = has_marks && filter >= FILTER_INGRESS;
		status = vnf_hooks_attach(hooks, &hook, program_fds[filter]);
	}
	return status < 0 ? error_set(error, status, "cannot attach a filter to %s: %s", link->name,
				      vnf_strerror(status))
			  : 0;
}

int filters_detach(const struct link *link, const struct filters *filters, enum filter first,
		   struct error *error)
{
	CLEANUP(vnf_hooks_free) struct vnf_hooks *hooks = NULL;
	int status = vnf_hooks_new(&hooks);

	for (enum filter filter = MAX(first, FILTER_INGRESS); filter <= FILTER_FORMAT1 && !status;
	     filter++) {
		const struct vnf_hook hook = hook_of(link->ifindex, NULL, filter);

		if (filters->program_ids[filter])
			status = vnf_hooks_adopt(hooks, &hook, program_names[filter],
						 &(uint32_t){ 0 });
		status = status == -ENOENT || status == -ENODEV ? 0 : MIN(status, 0);
		status = status ?: vnf_hooks_detach(hooks, NULL, NULL);
	}
	return status ? error_set(error, status, "cannot remove a filter from %s: %s", link->name,
				  vnf_strerror(status))
		      : 0;
}

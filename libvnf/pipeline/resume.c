// SPDX-License-Identifier: BSD-2-Clause
/* Finds the tables of an ended process through its hooks, which keep them alive. */
#include <errno.h>
#include <net/if.h>
#include <string.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <vnf/kernel.h>

#include "base/options.h"
#include "bpf/suite.h"
#include "pipeline/internal.h"

static struct bpf_map_info describe(int map_fd)
{
	struct bpf_map_info info = { 0 };

	bpf_obj_get_info_by_fd(map_fd, &info, &(uint32_t){ sizeof(info) });
	return info;
}

static int find_program(uint32_t priority, const char *const *interfaces, size_t count,
			uint32_t *program_id)
{
	int result = -ENOENT;

	for (size_t i = 0; i < count; i++) {
		struct vnf_hook hook = { if_nametoindex(interfaces[i]), .priority = priority };

		if (pipeline_is_claimed(priority, interfaces[i]))
			return -EBUSY;
		for (hook.type = VNF_HOOK_INGRESS; hook.type <= VNF_HOOK_EGRESS; hook.type <<= 1) {
			if (result && vnf_hook_find(&hook, NULL, program_id) >= 0)
				result = 0;
		}
	}
	return result;
}

static int read_globals(uint32_t program_id, struct pipeline_globals *globals)
{
	int fd = vnf_program_open_map(program_id, "pipeline.bss");
	int err = -EPROTO;

	if (fd < 0)
		return fd;
	if (describe(fd).value_size == sizeof(*globals))
		err = bpf_map_lookup_elem(fd, &(uint32_t){ 0 }, globals);
	close(fd);
	return err ?: globals->layout == PIPELINE_LAYOUT ? 0 : -EPROTO;
}

static bool uses_table(uint32_t program_id, uint32_t flows_id)
{
	int fd = vnf_program_open_map(program_id, "vnf_flows");
	bool uses = fd >= 0 && describe(fd).id == flows_id;

	if (fd >= 0)
		close(fd);
	return uses;
}

static bool is_listed(const char *name, const char *const *interfaces, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (strcmp(name, interfaces[i]) == 0)
			return true;
	}
	return false;
}

/* Hooks in the set that belong to no attachment go at the next repair. */
static void adopt_other_hooks(struct vnf_pipeline *pipeline, uint32_t flows_id,
			      const char *const *interfaces, size_t count)
{
	struct if_nameindex *all = if_nameindex();

	for (const struct if_nameindex *at = all; at && at->if_index; at++) {
		struct vnf_hook hook = { at->if_index, .priority = pipeline->options.priority };
		uint32_t id;

		if (is_listed(at->if_name, interfaces, count))
			continue;
		for (hook.type = VNF_HOOK_INGRESS; hook.type <= VNF_HOOK_EGRESS; hook.type <<= 1) {
			if (vnf_hook_find(&hook, NULL, &id) >= 0 && uses_table(id, flows_id))
				vnf_hooks_adopt(pipeline->hooks, &hook, NULL, &id);
		}
	}
	if (all)
		if_freenameindex(all);
}

int vnf_pipeline_resume(const struct vnf_pipeline_options *given, const char *const *interfaces,
			size_t count, struct vnf_pipeline **out)
{
	static const char *const names[] = { "vnf_near",   "vnf_flows", "vnf_near_labels",
					     "vnf_labels", "vnf_edits", "vnf_rings" };
	struct predecessor earlier;
	int *fds[] = { &earlier.table.near,	   &earlier.table.far, &earlier.table.near_labels,
		       &earlier.table.label_parts, &earlier.edits_fd,  &earlier.rings_fd };
	struct vnf_pipeline_options options;
	uint64_t now_ns = vnf_now_ns();
	uint32_t id;
	int err = sized_read(&options, sizeof(options), given,
			     SIZE_THROUGH(struct vnf_pipeline_options, reserved));

	err = err ?: find_program(options.priority ?: SUITE_PRIORITY_PIPELINE, interfaces, count, &id)
		  ?: read_globals(id, &earlier.globals);
	if (err)
		return err;
	for (size_t i = 0; i < sizeof(fds) / sizeof(*fds); i++)
		*fds[i] = vnf_program_open_map(id, names[i]);
	err = earlier.table.near < 0 ? earlier.table.near : pipeline_make(given, &earlier, out);
	if (!err) {
		(*out)->edited = bpf_map_get_next_key((*out)->edits_fd, NULL,
						      &(struct packet_tuple){ 0 }) == 0;
		if (now_ns > VNF_PIPELINE_PATIENCE_NS)
			(*out)->stale_ns = now_ns - VNF_PIPELINE_PATIENCE_NS;
		adopt_other_hooks(*out, describe(earlier.table.far).id, interfaces, count);
	}
	for (size_t i = 0; i < sizeof(fds) / sizeof(*fds); i++) {
		if (*fds[i] >= 0)
			close(*fds[i]);
	}
	return err;
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * The tcx calls of Linux 6.6, which Debian 12's libbpf and headers lack. A program is attached
 * without a link, so that it outlives the process.
 */
#include <sys/syscall.h>

#include "hooks/internal.h"

#define ATTACH_TCX_INGRESS 46
#define ATTACH_TCX_EGRESS 47
#define FLAG_BEFORE (1 << 3)
#define FLAG_AFTER (1 << 4)
#define FLAG_ID (1 << 5)

struct query {
	uint32_t ifindex, attach_type, query_flags, attach_flags;
	uint64_t ids;
	uint32_t count, padding;
	uint64_t program_flags, link_ids, link_flags, revision;
};

struct change {
	uint32_t ifindex, program_fd, attach_type, flags, replace_fd, relative_id;
	uint64_t revision;
};

static uint32_t attach_type(const struct vnf_hook *hook)
{
	return hook->type == VNF_HOOK_EGRESS ? ATTACH_TCX_EGRESS : ATTACH_TCX_INGRESS;
}

int tcx_read(struct tc_state *state)
{
	struct tcx_chain *tcx = &state->tcx;
	struct query query = { .ifindex = state->hook->ifindex,
			       .attach_type = attach_type(state->hook),
			       .ids = (uintptr_t)tcx->ids,
			       .link_ids = (uintptr_t)tcx->link_ids,
			       .count = TCX_PROGRAMS_MAX };

	if (syscall(SYS_bpf, BPF_PROG_QUERY, &query, sizeof(query)) < 0)
		return errno == EINVAL ? 0 : -errno;
	tcx->supported = true;
	tcx->revision = query.revision;
	tcx->count = query.count;
	return 0;
}

static int submit(int command, const struct tc_state *state, struct change change)
{
	change.ifindex = state->hook->ifindex;
	change.attach_type = attach_type(state->hook);
	change.revision = state->tcx.revision;
	return syscall(SYS_bpf, command, &change, sizeof(change)) < 0 ? -errno : 0;
}

/* A place is named by the id of the program before it, which takes no CAP_SYS_ADMIN. */
static int change_at(int command, const struct tc_state *state, int index, int program_fd)
{
	return submit(command, state,
		      (struct change){ .program_fd = program_fd,
				       .flags = index ? FLAG_AFTER | FLAG_ID : FLAG_BEFORE,
				       .relative_id = index ? state->tcx.ids[index - 1] : 0 });
}

int tcx_insert(const struct tc_state *state)
{
	return change_at(BPF_PROG_ATTACH, state, state->due, state->program->fd);
}

int tcx_remove(const struct tc_state *state)
{
	return change_at(BPF_PROG_DETACH, state, state->present, 0);
}

int tcx_replace(const struct tc_state *state)
{
	int old_fd = bpf_prog_get_fd_by_id(state->tcx.ids[state->present]);

	if (old_fd < 0)
		return old_fd;

	const struct change change = { .program_fd = state->program->fd,
				       .flags = BPF_F_REPLACE,
				       .replace_fd = old_fd };
	int result = submit(BPF_PROG_ATTACH, state, change);

	close(old_fd);
	return result;
}

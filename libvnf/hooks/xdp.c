// SPDX-License-Identifier: BSD-2-Clause
/* XDP in the driver. It is attached by netlink, so that the program outlives the process. */
#include <bpf/libbpf.h>
#include <linux/if_link.h>
#include <linux/rtnetlink.h>

#include "hooks/internal.h"

/* Puts new_fd in place of the program old_id, which is old_fd if that is open. -1 is no program. */
static int exchange(int ifindex, uint32_t old_id, int old_fd, int new_fd)
{
	const struct ifinfomsg header = { .ifi_index = ifindex };
	int expected = old_id && old_fd < 0 ? bpf_prog_get_fd_by_id(old_id) : old_fd;

	if (old_id && expected < 0)
		return expected;

	struct nl_msg *request = request_new(RTM_SETLINK, NLM_F_ACK, &header, sizeof(header));

	if (request) {
		struct nlattr *xdp = nla_nest_start(request, IFLA_XDP | NLA_F_NESTED);

		nla_put_s32(request, IFLA_XDP_FD, new_fd);
		nla_put_s32(request, IFLA_XDP_EXPECTED_FD, expected);
		nla_put_u32(request, IFLA_XDP_FLAGS, XDP_FLAGS_DRV_MODE | XDP_FLAGS_REPLACE);
		nla_nest_end(request, xdp);
	}

	int result = request_send(NULL, request, NULL, NULL);

	if (expected != old_fd)
		close(expected);
	return result;
}

int xdp_find(const struct vnf_hook *hook, struct program *program)
{
	return bpf_xdp_query_id(hook->ifindex, XDP_FLAGS_DRV_MODE, &program->id)
		       ?: program->id && program_has_name(program->id, program->name) ? 0
										      : -ENOENT;
}

int xdp_attach(const struct vnf_hook *hook, const struct program *program)
{
	uint32_t present = 0;
	int result = bpf_xdp_query_id(hook->ifindex, XDP_FLAGS_DRV_MODE, &present);

	if (result < 0 || present == program->id)
		return result;
	if (present && !program_has_name(present, program->name))
		return -EBUSY;
	result = exchange(hook->ifindex, present, -1, program->fd);
	return result == -EEXIST ? -EBUSY : result ?: DID_ATTACH; /* one in generic mode */
}

int xdp_detach(const struct vnf_hook *hook, const struct program *program)
{
	uint32_t present = 0;
	int result = bpf_xdp_query_id(hook->ifindex, XDP_FLAGS_DRV_MODE, &present);

	if (result < 0 || present != program->id)
		return result;
	return exchange(hook->ifindex, present, program->fd, -1);
}

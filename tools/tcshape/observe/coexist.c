// SPDX-License-Identifier: BSD-2-Clause
#include "observe/coexist.h"

#include <bpf/bpf.h>
#include <vnf/hooks.h>

#include "bpf/suite.h"
#include "common/net/coexist.h"

static uint32_t read_traits(const struct link *link)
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

/* Notes are grouped by the address of their format, and a group has one level. */
static void say(void *diagnostics, enum log_level level, const char *text)
{
	static const char warning[] = "%s", remark[] = "%s";

	diagnostics_add(diagnostics, level, level == LOG_LEVEL_WARNING ? warning : remark, text);
}

void coexist_review_link(const struct link *link, struct diagnostics *diagnostics)
{
	coexist_review(link->name, read_traits(link), say, diagnostics);
}

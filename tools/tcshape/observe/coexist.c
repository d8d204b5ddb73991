// SPDX-License-Identifier: BSD-2-Clause
#include "observe/coexist.h"

#include <bpf/bpf.h>

#include "bpf/suite.h"
#include "pipeline/attach.h"
#include "common/net/coexist.h"

static uint32_t read_traits(const struct link *link)
{
	const struct attach_point point = { link->ifindex, .priority = SUITE_PRIORITY_LBD };
	uint32_t program_id, zero = 0, traits;

	if (attach_tc_query(&point, &program_id) < 0)
		return 0;

	CLEANUP(close) int map = attach_open_map(program_id, COEXIST_MAP_NAME);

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

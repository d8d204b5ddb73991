/* SPDX-License-Identifier: BSD-2-Clause */
/* The flow table as JSON, a page at a time, so that a million flows stall nothing. */
#pragma once

#include "decide/registry.h"
#include "common/report/json.h"

/*
 * {"flows": [...], "next": CURSOR}, where the first cursor is 0, and so is the one after the last
 * page. `only` may be NULL. Closed flows are left out unless `all`.
 */
json_t *flows_page(const struct registry *registry, const struct service *only, bool all,
		   uint32_t cursor);

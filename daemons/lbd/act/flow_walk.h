/* SPDX-License-Identifier: BSD-2-Clause */
/* Goes through the flow table a page at a time, so that a million flows stall nothing. */
#pragma once

#include "act/tables.h"

/* Gets a copy of the flow in a slot. Returns whether the flow counts towards filling the page. */
typedef bool flow_visit_fn(void *context, uint32_t number, const struct lb_flow *flow,
			   uint64_t word);

/*
 * Visits a page of the flows that are live at `now`. Returns the next page's cursor. The first
 * cursor is 0, and so is the one after the last page.
 */
uint32_t flow_walk(const struct tables *tables, uint32_t cursor, uint64_t now, flow_visit_fn *visit,
		   void *context);

/* SPDX-License-Identifier: BSD-2-Clause */
/* tcshape's three hooks on an interface. */
#pragma once

#include "common/net/link.h"

/* In the order of attachment: nothing is tagged for the IFB until the way there is complete. */
enum filter {
	FILTER_EGRESS,
	FILTER_REDIRECT,
	FILTER_INGRESS,
	FILTER_COUNT,
};

struct filters {
	uint32_t program_ids[FILTER_COUNT]; /* 0 where we have no filter */
	int count;
	bool misplaced;		 /* attaching again would move or mend one */
	uint32_t taken_priority; /* one of ours at which someone else has a filter, or 0 */
};

/* Returns a negative errno on failure. */
int filters_read(int ifindex, struct filters *filters);
/* The COEXIST_... traits of the lbd that has a hook on this interface too, or 0. */
uint32_t filters_lbd_traits(const struct link *link);

/* Replaces each earlier program with no packet missed. Any tc filter may be what sets marks. */
int filters_attach(const struct link *link, int ifb_ifindex, const int program_fds[FILTER_COUNT],
		   bool has_marks, struct error *error);
int filters_detach(const struct link *link, const struct filters *filters, struct error *error);

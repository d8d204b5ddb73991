/* SPDX-License-Identifier: BSD-2-Clause */
/* tcshape's hooks on an interface, and on its helpers. */
#pragma once

#include "act/helpers.h"

/* In the order of attachment: no packet is sent to wait until its way back is complete. */
enum filter {
	FILTER_RETURN,
	FILTER_RETURN_SPLIT,
	FILTER_WAIT,
	FILTER_INGRESS,
	FILTER_EGRESS,
	FILTER_COUNT,
	/* The first stored format's redirect to the IFB, which is only ever removed. */
	FILTER_FORMAT1 = FILTER_COUNT,
};

struct filters {
	uint32_t program_ids[FILTER_COUNT + 1]; /* 0 where we have no filter */
	int count;				/* without FILTER_FORMAT1 */
	bool misplaced;				/* attaching again would move or mend one */
	uint32_t taken_priority; /* one of ours at which someone else has a filter, or 0 */
};

/* Returns a negative errno on failure. */
int filters_read(int ifindex, const struct link helpers[HELPER_COUNT], struct filters *filters);
/* The COEXIST_... traits of the lbd that has a hook on this interface too, or 0. */
uint32_t filters_lbd_traits(const struct link *link);

/* Replaces each earlier program with no packet missed. Any tc filter may be what sets marks. */
int filters_attach(const struct link *link, const struct link helpers[HELPER_COUNT],
		   const int program_fds[FILTER_COUNT], bool has_marks, struct error *error);
/* Removes those of the link's own from `first` on. The helpers' go with their devices. */
int filters_detach(const struct link *link, const struct filters *filters, enum filter first,
		   struct error *error);

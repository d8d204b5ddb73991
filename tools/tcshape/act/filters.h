/* SPDX-License-Identifier: BSD-2-Clause */
/* tcshape's three clsact filters on an interface. */
#pragma once

#include <stdint.h>

#include "common/net/link.h"
#include "common/error.h"

/* In the order of attachment: nothing is tagged for the IFB until the way there is complete. */
enum filter {
	FILTER_EGRESS,
	FILTER_REDIRECT,
	FILTER_INGRESS,
	FILTER_COUNT,
};

struct filters {
	uint32_t program_ids[FILTER_COUNT]; /* 0 where we have no filter */
	uint32_t handles[FILTER_COUNT];
	uint32_t taken_priority; /* one of ours at which someone else has a filter, or 0 */
};

/* The interface must have clsact. Errors are as in netlink.h. */
int filters_read(struct netlink *netlink, const struct link *link, struct filters *filters);
int filters_count(const struct filters *filters);

/* Adds clsact if need be, and replaces each filter of ours in one step. */
int filters_attach(struct netlink *netlink, const struct link *link, int ifb_index,
		   const int program_fds[FILTER_COUNT], struct error *error);
int filters_detach(const struct link *link, const struct filters *filters, struct error *error);

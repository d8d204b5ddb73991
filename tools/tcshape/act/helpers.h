/* SPDX-License-Identifier: BSD-2-Clause */
/* The three devices by which an interface's packets wait. bpf/tcshape/wheel.h draws their way. */
#pragma once

#include "common/net/link.h"

enum helper {
	HELPER_IFB,
	HELPER_WAIT, /* the two ends of a veth pair */
	HELPER_RETURN,
	HELPER_COUNT,
};

/* A helper that an interface is to have. Its ifindex is 0. */
struct link helper_describe(enum helper helper, int served_ifindex);
/* The interface that a link serves if it is one of our helpers, else 0. */
int helper_serves(const struct link *link);

bool helpers_are_up(const struct link helpers[HELPER_COUNT]);
/* Makes those that have no ifindex yet, and sets all up. */
int helpers_provide(struct netlink *netlink, struct link helpers[HELPER_COUNT],
		    struct error *error);
int helpers_delete(struct netlink *netlink, const struct link helpers[HELPER_COUNT],
		   struct error *error);

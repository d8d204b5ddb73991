/* SPDX-License-Identifier: BSD-2-Clause */
/* The IFB devices that hold the ingress limits, one an interface. Errors are as in netlink.h. */
#pragma once

#include "common/net/link.h"

void ifb_name_for(int served_ifindex, char name[IF_NAMESIZE]);
/* The interface that a link serves if it is one of our IFBs, else 0. */
int ifb_serves(const struct link *link);

/* Makes the IFB of an interface, still down, and describes it in `ifb`. */
int ifb_add(struct netlink *netlink, int served_ifindex, struct link *ifb);
int ifb_raise(struct netlink *netlink, int ifindex);
int ifb_delete(struct netlink *netlink, int ifindex);

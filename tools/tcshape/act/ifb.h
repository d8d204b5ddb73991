/* SPDX-License-Identifier: BSD-2-Clause */
/* The IFB devices that hold the ingress limits, one an interface. */
#pragma once

#include "common/net/link.h"

/* The IFB that an interface is to have. Its ifindex is 0. */
struct link ifb_describe(int served_ifindex);
/* The interface that a link serves if it is one of our IFBs, else 0. */
int ifb_serves(const struct link *link);

/* Makes the IFB if it has no ifindex yet, and sets it up. */
int ifb_provide(struct netlink *netlink, struct link *ifb, struct error *error);
int ifb_delete(struct netlink *netlink, const struct link *ifb, struct error *error);

/* SPDX-License-Identifier: BSD-2-Clause */
/* The HTB on an interface's IFB. It is the same for any limits: see bpf/tcshape/timing.h. */
#pragma once

#include "common/net/netlink.h"

#include <stdint.h>

/* Whether the IFB, whose root qdisc has this handle, holds the wheel as it was built. */
int wheel_check(struct netlink *netlink, int ifindex, uint32_t root_handle, bool *sound,
		struct error *error);
/* Builds it in place of any other root, or mends it. */
int wheel_build(struct netlink *netlink, int ifindex, uint32_t root_handle, struct error *error);

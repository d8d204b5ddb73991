/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A host with no route to a service address cannot even begin a connection to it. The outlet is a
 * tun device for such routes to lead to, where the datapath picks the packets up. It goes with its
 * descriptor, and the routes with it.
 */
#pragma once

#include <vnf/tun.h>
#include "common/error.h"

#define VIP_TUN_NAME "vnflb"

/* An outlet that is yet to be made. Close its descriptor at the end. */
struct vnf_tun vip_tun_unmade(void);

/* Makes the device or brings it up. Returns 1 if it had to. */
int vip_tun_ensure(struct vnf_tun *vip_tun, struct error *error);

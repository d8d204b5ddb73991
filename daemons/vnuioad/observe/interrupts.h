/* SPDX-License-Identifier: BSD-2-Clause */
/* Where a NIC's interrupts are handled, from ROOT/sys and ROOT/proc. */
#pragma once

#include "observe/host.h"

struct interrupts {
	unsigned int count, remote;
	nodemask remote_nodes;
};

/* Of the message-signalled ones that are in use. `node` is the NIC's, as an index. */
struct interrupts interrupts_locate(const struct host *host, const char *nic, int node);

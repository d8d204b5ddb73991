/* SPDX-License-Identifier: BSD-2-Clause */
/* What the route of one of the host's own packets depends on, beside its addresses. */
#pragma once

#include "common/error.h"

#include <stdbool.h>

struct routing {
	bool by_ports;
	bool by_interface; /* by which a packet came */
	bool by_mark;
	bool by_other; /* what the datapath's lookup does not give: the TOS, or `iif lo` */
};

/* Reads the routing rules. */
int routing_read(struct routing *routing, struct error *error);

/* These two change with no notice from the kernel. */
bool routing_hashes_ports(void);
/* Whether a local server's replies would get the mark of the client's SYN. */
bool routing_reflects_marks(void);

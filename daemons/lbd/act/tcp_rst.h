/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends a client the TCP reset that its dead backend cannot. Needs CAP_NET_RAW only to open. */
#pragma once

#include "common/net/address.h"

struct resetter {
	int ipv4_fd, ipv6_fd; /* negative where the host has no such sockets */
};

struct resetter resetter_open(void);
void resetter_close(struct resetter *resetter);

/* `sequence` is what the client expects next. Never blocks, and may lose the packet. */
void resetter_send(const struct resetter *resetter, const struct endpoint *service,
		   const struct endpoint *client, uint32_t sequence);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends a TCP reset in the name of a flow's other end. Needs CAP_NET_RAW only to open. */
#pragma once

#include "common/net/address.h"

struct tcp_rst {
	int ipv4_fd, ipv6_fd; /* negative where the host has no such sockets */
};

struct tcp_rst tcp_rst_open(void);
void tcp_rst_close(struct tcp_rst *rst);

/* `sequence` is what `to` expects next. Never blocks, and may lose the packet. */
void tcp_rst_send(const struct tcp_rst *rst, const struct endpoint *from, const struct endpoint *to,
		  uint32_t sequence);

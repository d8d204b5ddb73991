/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends a TCP reset in the name of a flow's other end. Needs CAP_NET_RAW only to open. */
#pragma once

#include "common/net/address.h"

struct tcp_rst {
	int ipv4_fd, ipv6_fd; /* negative where the host has no such sockets */
};

struct tcp_rst tcp_rst_open(void);
void tcp_rst_close(struct tcp_rst *rst);

struct tcp_rst_segment {
	struct endpoint from, to;
	uint32_t sequence; /* what `to` expects next */
	bool is_probe;	   /* a bare ACK instead, which `to` answers with its numbers */
};

/*
 * Sends it to the host `via`, whatever address it names: through a tunnel from `tunnel_source`,
 * unless that is NULL. Never blocks, and may lose the packet.
 */
void tcp_rst_send(const struct tcp_rst *rst, const struct tcp_rst_segment *segment,
		  const struct address *via, const struct address *tunnel_source);

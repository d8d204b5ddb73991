/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the payload of a TCP segment or a UDP datagram. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct segment {
	const uint8_t *payload;
	size_t bytes;
	uint32_t seq;
	uint32_t sender; /* tells a flow's two directions apart */
	uint16_t src_port, dst_port;
	uint8_t ip_proto;
	uint8_t tcp_flags;
};

/* Takes a packet from its IP header on. Fails for other protocols, and for a later fragment. */
bool segment_parse(const uint8_t *ip, size_t bytes, struct segment *segment);

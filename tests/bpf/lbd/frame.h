/* SPDX-License-Identifier: BSD-2-Clause */
/* Builds Ethernet frames, with every checksum computed from scratch. */
#pragma once

#include "bpf/packet.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FRAME_ETHERNET_BYTES 14

struct frame {
	uint8_t bytes[1700];
	size_t size;
};

struct frame_spec {
	const char *from, *to; /* endpoints */
	bool udp;
	uint8_t flags; /* enum packet_tcp_flag */
	uint32_t seq, ack;
	uint8_t hops; /* how far the TTL is below 64 */
	bool no_checksum;
	const void *payload;
	size_t payload_bytes;
};

/* Addressed to the rig's front interface. */
struct frame frame_build(const struct frame_spec *spec);

/* 0 if the bytes hold a right checksum. `pseudo_of` is an IPv6 header, or NULL. */
uint16_t frame_residue(const uint8_t *data, size_t size, const uint8_t *pseudo_of);

/* Compares from the IP header on. */
bool frame_same_packet(const struct frame *a, const struct frame *b);

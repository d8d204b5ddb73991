/* SPDX-License-Identifier: BSD-2-Clause */
/* How the models read a frame: byte by byte, and with no code of the programs under test. */
#pragma once

#include "frame.h"

#define DISSECT_DEPTH_MAX_BYTES 1024 /* no header begins further in */

enum reading {
	READ_WELL,
	READ_NOT_IP,
	READ_BROKEN, /* cut short or malformed; the view has all that came before the fault */
};

struct view {
	struct vnf_flow_key key;
	uint16_t ether_type;
	unsigned int tags;
	size_t l3, l4; /* offsets; `l4` is 0 without a sound IP header */
	size_t end;    /* where the IP header says that the packet ends */
	bool ipv6;
	uint8_t ttl;
	bool first_fragment, later_fragment;
	uint32_t id;
	uint8_t tcp_flags, icmp_type;
	uint32_t seq, ack;
	size_t tcp_header_bytes;
};

/* Ethernet with up to two tags, then IP and the transport header. */
enum reading dissect_frame(const struct frame *frame, struct view *view);
/* The packet at `offset`. A quoted one need have only 8 bytes of its transport header. */
enum reading dissect_ip(const struct frame *frame, size_t offset, bool ipv6, bool quoted,
			struct view *view);

bool dissect_is_tag(uint16_t ether_type);
bool dissect_is_extension(uint8_t ip_proto);
/* TCP or UDP, with its header. */
bool dissect_has_ports(const struct view *view);
/* Whether the packet is all there, is no fragment, and has right checksums. */
bool dissect_is_sound(const struct frame *frame, const struct view *view);

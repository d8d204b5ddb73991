/* SPDX-License-Identifier: BSD-2-Clause */
/* Builds Ethernet frames, with every checksum computed from scratch. */
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <vnf/pipeline.h>

#define FRAME_ETHERNET_BYTES 14
#define FRAME_EXTENSIONS_MAX 8

struct frame {
	uint8_t data[4096];
	uint32_t bytes;
};

struct frame_extension {
	uint8_t type;
	uint16_t bytes; /* a multiple of 8; 0 ends the list */
};

/* All zero gives the plainest packet. */
struct frame_details {
	uint8_t traffic_class;
	uint8_t hops; /* how far the TTL is below 64, modulo 256 */
	uint8_t ipv4_option_bytes;
	bool may_fragment;
	struct frame_extension extensions[FRAME_EXTENSIONS_MAX];
	/* In IPv6 these need a fragment header among the extensions. */
	uint16_t fragment_offset_bytes;
	bool more_fragments;
	uint32_t id;

	uint8_t tcp_flags, tcp_option_bytes;
	uint32_t seq, ack;
	uint8_t icmp_type, icmp_code;
	uint32_t icmp_mtu;
	bool no_checksum;

	const void *payload; /* or NULL for a pattern */
	uint16_t payload_bytes;
};

struct vnf_flow_key frame_key(const char *src, uint16_t src_port, const char *dst,
			      uint16_t dst_port, uint8_t ip_proto);
struct vnf_flow_key frame_reverse(const struct vnf_flow_key *key);
void frame_parse_address(const char *text, uint8_t address[16]);
bool frame_is_ipv4(const uint8_t address[16]);
bool frame_in_prefix(const uint8_t address[16], const uint8_t prefix[16], unsigned int bits);

/* From 02:00:00:00:00:02 to 02:00:00:00:00:01, without the key's VLAN. */
struct frame frame_build(const struct vnf_flow_key *key, struct frame_details details);
/* Opens a gap of zeroes, and returns it. */
uint8_t *frame_insert(struct frame *frame, size_t offset, size_t bytes);

/* In network byte order. */
uint32_t frame_get(const uint8_t *at, int bytes);
void frame_put(uint8_t *at, uint32_t value, int bytes);

/* Ones' complement sums. Data that holds a right checksum adds up to 0xffff. */
uint16_t frame_sum(uint32_t sum, const uint8_t *data, size_t bytes);
uint16_t frame_pseudo_sum(const struct vnf_flow_key *key, size_t transport_bytes);
/* Of the checksum within a transport header; 0 if the protocol has none of this kind. */
size_t frame_checksum_offset(uint8_t ip_proto);

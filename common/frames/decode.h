/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the IP packet and its flow in a frame. Every byte is untrusted. */
#pragma once

#include <pcap/dlt.h> /* not pcap.h, whose struct bpf_insn clashes with the kernel's */
#include <vnf/classifier.h>
#include <vnf/pipeline.h>

#include "common/error.h"

struct decoder {
	int link; /* libpcap's DLT_... */
	bool ignore_vlan;
	bool inner_tunnels; /* look inside GRE, VXLAN, Geneve and GTP-U as well as IP-in-IP */
};

enum decode_result {
	DECODE_FLOW,
	DECODE_NOT_IP,
	DECODE_FRAGMENT, /* not the first: its key has no ports */
	DECODE_MALFORMED,
};

struct decoded {
	struct vnf_flow_key key; /* as the packet travels */
	const uint8_t *ip;
	size_t ip_bytes; /* to the end of what was captured */
	uint8_t tcp_flags;
};

/* Fails unless the link type is supported. `name` serves only the error. */
int decoder_set_link(struct decoder *decoder, int link, const char *name, struct error *error);

/* Whether the IP header claims more than was captured, and `cut_bytes` more that were not. */
bool decode_is_short(const struct decoded *packet, size_t cut_bytes);

/* `vlan` is the id of a tag that the device took out of the frame, or 0. */
enum decode_result decode_frame(const struct decoder *decoder, const uint8_t *frame, size_t bytes,
				uint16_t vlan, struct decoded *out);

/* A key as the classifier takes it. Unused bytes are zero, so equal keys give equal bytes. */
struct vnf_header header_of_key(const struct vnf_flow_key *key);

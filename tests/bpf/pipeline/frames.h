/* SPDX-License-Identifier: BSD-2-Clause */
/* Builds the frames that tests feed to the pipeline, and expect back from it. */
#pragma once

#include <vnf/pipeline.h>

struct frame {
	uint8_t data[2048];
	uint32_t bytes;
};

struct frame_details {
	uint8_t tcp_flags;
	uint8_t traffic_class;
	uint16_t payload_bytes;
};

struct vnf_flow_key frame_key(const char *src, uint16_t src_port, const char *dst,
			      uint16_t dst_port, uint8_t ip_proto);
struct vnf_flow_key frame_reverse(const struct vnf_flow_key *key);
/* TCP or UDP, with checksums computed from scratch. */
struct frame frame_build(const struct vnf_flow_key *key, struct frame_details details);

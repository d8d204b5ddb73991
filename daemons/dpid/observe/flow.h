/* SPDX-License-Identifier: BSD-2-Clause */
/* What user space keeps of a flow. There may be millions, so each byte counts. */
#pragma once

#include <string.h>
#include <sys/queue.h>

#include "config/rule.h"

/* As the flow's first packet travelled, and the reverse. */
struct flow_counts {
	uint64_t packets[2], bytes[2];
	/* As on the wire, where an offloaded packet is several; the bytes from the IP header on. */
	uint64_t wire_packets[2], ip_bytes[2];
};

/* What IPFIX has reported of a flow that outlasted the interval. */
struct flow_export {
	struct flow_counts counts;
	uint64_t until_ns;
};

struct flow {
	struct vnf_flow_key key; /* as its first packet travelled */
	uint64_t first_ns, last_ns;
	struct flow_counts counts;
	struct inspection *inspection; /* until the verdict is final */
	uint32_t inspected;
	bool finished[2], closed;
	uint8_t misses; /* times in a row that the kernel did not know it */

	uint64_t kernel_id; /* 0 if user space counts its packets */
	uint64_t refreshed_ns;
	uint64_t summed_packets, summed_bytes; /* what the top tables have of it */
	float bytes_per_second;
	uint32_t ifindex;
	uint32_t in_ifindex[2], out_ifindex[2]; /* of each direction; 0 if unknown */
	bool summed;

	struct verdict verdict;
	const struct rule *rule;
	struct flow_export *exported;
	TAILQ_ENTRY(flow) link, inspection_link;
};

enum flow_end {
	FLOW_ACTIVE, /* not an end */
	FLOW_IDLE,
	FLOW_CLOSED,
	FLOW_STOPPED, /* the capture ended, or dpid did */
	FLOW_EVICTED,
};

UNUSED static inline uint64_t flow_packets(const struct flow *flow)
{
	return flow->counts.packets[0] + flow->counts.packets[1];
}

UNUSED static inline uint64_t flow_bytes(const struct flow *flow)
{
	return flow->counts.bytes[0] + flow->counts.bytes[1];
}

/* The key as packets travel the other way, if `reverse`. */
UNUSED static inline struct vnf_flow_key flow_key_turned(const struct vnf_flow_key *key,
							 bool reverse)
{
	struct vnf_flow_key result = *key;

	if (reverse) {
		memcpy(result.src, key->dst, sizeof(result.src));
		memcpy(result.dst, key->src, sizeof(result.dst));
		result.src_port = key->dst_port;
		result.dst_port = key->src_port;
	}
	return result;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* What user space keeps of a flow. There may be millions, so each byte counts. */
#pragma once

#include <string.h>
#include <sys/queue.h>

#include "config/rule.h"
#include "observe/dns_filter.h"

/* As the flow's first packet travelled, and the reverse. */
struct flow_counts {
	uint64_t packets[2], bytes[2];
	/* As on the wire, where an offloaded packet is several; the bytes from the IP header on. */
	uint64_t wire_packets[2], ip_bytes[2];
	uint64_t withheld; /* of the packets of both, those that did not go on */
};

/* What IPFIX has reported of a flow that outlasted the interval. */
struct flow_export {
	struct flow_counts counts;
	uint64_t until_ns;
};

/* A flow that has carried DNS. Its first name is its own, and each other is a flow in `names`. */
struct flow_dns {
	TAILQ_HEAD(flow_names, flow) names; /* the last used first */
	struct flow_counts given;	    /* to names that have ended */
	struct dns_filter *filter;
	const struct rule *rule; /* of the last message */
	uint32_t name_count;
	bool named; /* the flow's own verdict is that of a name */
};

struct flow {
	struct vnf_flow_key key; /* as its first packet travelled */
	uint64_t first_ns, last_ns;
	struct flow_counts counts;
	struct inspection *inspection; /* until the final verdict, and for later QUIC connections */
	uint32_t inspected;
	bool finished[2], closed;
	bool parked;  /* it awaits its verdict without an inspection, and has a guess meanwhile */
	bool resumed; /* from an earlier process */
	uint16_t enforced; /* the VNF_ACTION_... flags that the kernel has */
	uint8_t misses;	   /* times in a row that the kernel did not know it */

	uint64_t kernel_id; /* 0 if user space counts its packets */
	uint64_t refreshed_ns;
	uint64_t updated_ns;			     /* of its last "update" record */
	uint64_t excused;			     /* packets that went on, and broke no rule */
	uint64_t summed_packets[2], summed_bytes[2]; /* what the top tables have of it */
	float bytes_per_second[2];
	uint32_t ifindex;
	uint32_t in_ifindex[2], out_ifindex[2]; /* of each direction; 0 if unknown */
	bool summed;

	struct verdict verdict;
	const struct rule *rule;
	struct flow_export *exported;
	struct flow_dns *dns;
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

UNUSED static inline uint64_t flow_delivered(const struct flow *flow)
{
	return flow_packets(flow) - MIN(flow->counts.withheld, flow_packets(flow));
}

UNUSED static inline uint64_t flow_leaked(const struct flow *flow)
{
	uint64_t delivered = flow_delivered(flow);

	return rule_drops(flow->rule) ? delivered - MIN(flow->excused, delivered) : 0;
}

/* Adds `more`, or with a sign of -1 takes it away, down to 0 at most. */
void flow_counts_add(struct flow_counts *counts, const struct flow_counts *more, int sign);
/* With its names, and all else that it owns. Takes NULL. */
void flow_free(struct flow *flow);
DEFINE_CLEANUP(struct flow *, flow_free)
/* Gives the flow's DNS state, making it if need be. NULL without memory. */
struct flow_dns *flow_make_dns(struct flow *flow);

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

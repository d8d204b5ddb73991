/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A table of flows from their first packet to their record: it inspects them, finds their rule and
 * lets them expire. It has no clock and makes no system call of its own. One thread at a time.
 */
#pragma once

#include "report/output.h"
#include "report/top.h"

struct tracker;

/* For flows that the kernel counts, those with a kernel_id. */
struct tracker_kernel {
	/* Installs the flow's rule, and stops its copies if its verdict is final. */
	void (*enforce)(void *context, const struct flow *flow);
	/* Brings the counts up to date. Returns false if the flow is gone. */
	bool (*refresh)(void *context, struct flow *flow);
	/* Removes the flow there, and takes its last counts. */
	void (*remove)(void *context, struct flow *flow);
	void *context;
};

/* What these point to must outlive the tracker. */
struct tracker_setup {
	const struct config *config;
	struct inspector *inspector;
	struct output *output;
	const struct tracker_kernel *kernel; /* NULL for a capture file */
	uint32_t max_flows;
	uint32_t max_inspections; /* beyond this many at once, the oldest is guessed */
};

struct tracker_stats {
	uint64_t flows; /* ever begun */
	uint64_t active_flows;
	uint64_t inspected_packets;
	uint64_t overflow_packets; /* found no room for their flow */
	uint64_t evicted_flows;	   /* a capture file's were ended to make room */
};

struct tracker *tracker_new(const struct tracker_setup *setup, struct error *error);
void tracker_free(struct tracker *tracker);

/* Does all that a packet calls for, where user space sees every packet of the flow. */
struct flow *tracker_packet(struct tracker *tracker, const struct decoded *packet, uint32_t bytes,
			    uint64_t time_ns);

/* The steps of that, for flows that the kernel counts. */
struct flow *tracker_find(struct tracker *tracker, const struct vnf_flow_key *key);
struct flow *tracker_begin(struct tracker *tracker, const struct vnf_flow_key *key,
			   uint64_t time_ns, uint64_t kernel_id);
void tracker_inspect(struct tracker *tracker, struct flow *flow, const uint8_t *ip, size_t bytes,
		     uint64_t time_ns);
void tracker_end(struct tracker *tracker, struct flow *flow, enum flow_end end);

/* Refreshes up to `budget` flows, those that have waited longest, and ends any that are over. */
void tracker_age(struct tracker *tracker, uint64_t now_ns, size_t budget);
void tracker_end_all(struct tracker *tracker);

/* Changes the rules and the timeouts, for existing flows too. The old config may go afterwards. */
void tracker_reconfigure(struct tracker *tracker, const struct config *config);

/* Adds this tracker's counts. With `active`, also rates, and the flows that await a verdict. */
void tracker_report(const struct tracker *tracker, struct tracker_stats *stats, struct top *top,
		    bool active);
const struct tracker_stats *tracker_get_stats(const struct tracker *tracker);

/* Whether a flow of this kind has been quiet for too long. */
bool tracker_times_out(const struct config *config, uint8_t ip_proto, bool closed, uint64_t last_ns,
		       uint64_t now_ns);

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The half of a tracker that deals with one flow at a time: it inspects the flow's packets, finds
 * its rule, has the kernel enforce that, and reports it. Each DNS name is a flow of its own here.
 */
#pragma once

#include "report/output.h"
#include "report/subscribers.h"

/* For flows that the kernel counts, those with a kernel_id. */
struct tracker_kernel {
	void (*enforce)(void *context, const struct flow *flow, const struct vnf_action *action);
	/* These two fail if the flow is gone. */
	bool (*read)(void *context, const struct flow *flow, struct vnf_flow *state);
	bool (*remove)(void *context, const struct flow *flow, struct vnf_flow *state);
	/* Stores the verdict for the next process, and takes over that of the last. */
	void (*save)(void *context, const struct flow *flow);
	void (*restore)(void *context, struct flow *flow);
	void *context;
};

/* What these point to must outlive the tracker. */
struct tracker_setup {
	const struct config *config;
	struct inspector *inspector;
	struct output *output;
	const struct tracker_kernel *kernel; /* NULL for a capture file */
	uint32_t max_flows;
	uint32_t max_inspections;	 /* beyond this many at once, the oldest is guessed */
	struct subscribers *subscribers; /* or NULL */
	uint64_t start_ns;		 /* flows from before this are an earlier process's */
};

struct tracker_stats {
	uint64_t flows; /* ever begun */
	uint64_t active_flows;
	uint64_t inspected_packets;
	uint64_t overflow_packets; /* found no room for their flow */
	uint64_t evicted_flows;	   /* ended to make room */
};

/* A packet of a known flow. */
struct arrival {
	const uint8_t *ip;
	size_t bytes; /* from `ip` on */
	uint64_t time_ns;
	uint32_t frame_bytes;
	uint16_t segment_bytes; /* of each payload, if it stands for several packets; or 0 */
	bool reply;
	bool dropped;  /* the kernel has dropped it */
	uint8_t *copy; /* room for `bytes`, if the packet is held; else NULL */

	/* What is to become of a held packet, whatever its flow's rule. */
	uint32_t refusal; /* VNF_ACTION_DROP or _REJECT, or 0 */
	bool edited;	  /* `copy` goes on in its place */
};

struct judge {
	struct tracker_setup setup;
	struct tracker_stats stats;
	struct top *top;
	TAILQ_HEAD(, flow) inspecting; /* those that have an inspection, oldest first */
	uint32_t inspecting_count;
	uint32_t name_count;	  /* of all flows together */
	uint64_t reconfigured_ns; /* an older flow may have begun under other rules */
};

void judge_begin(struct judge *judge, struct flow *flow);
void judge_packet(struct judge *judge, struct flow *flow, struct arrival *arrival);
/* Applies the present config to a flow or a name. */
void judge_again(struct judge *judge, struct flow *flow);
/* Takes what the kernel knows of a flow that goes on. */
void judge_take_state(struct flow *flow, const struct vnf_flow *state);
/* Sums up and reports a flow that goes on, and ends its idle names. */
void judge_progress(struct judge *judge, struct flow *flow, uint64_t now_ns);
void judge_end_names(struct judge *judge, struct flow *flow, enum flow_end end);
/* Writes the last records. `last` has the kernel's final counts, or is NULL. */
void judge_end(struct judge *judge, struct flow *flow, enum flow_end end,
	       const struct vnf_flow *last);

/* What the top tables lack of a flow. */
struct top_sum judge_not_summed(const struct flow *flow);

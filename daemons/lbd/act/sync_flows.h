/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Between sync entries and the flow table. A flow that is learned is a copy: it forwards like any
 * other, and its `origin` says who told of it. Times are in ticks.
 */
#pragma once

#include "act/registry.h"
#include "observe/sync_wire.h"

#include "bpf/lb/sync_event.h"

#define SYNC_ORIGIN_UNKNOWN (LB_BALANCERS - 1) /* IPVS, or a balancer since forgotten */

enum sync_result {
	SYNC_ACCEPTED,
	SYNC_UNSUPPORTED,
	SYNC_UNKNOWN_SERVICE,
	SYNC_UNKNOWN_BACKEND,
	SYNC_TABLE_FULL,
	SYNC_PORT_CONFLICT,
	SYNC_RESULTS,
};

extern const char *const sync_result_names[SYNC_RESULTS];

/* When each slot's flow last passed from us to another balancer. Starts zeroed. */
struct sync_handovers {
	uint8_t *epochs;
	uint32_t slots;
};

struct sync_lesson {
	const struct sync_entry *entry;
	uint8_t origin;
	struct sync_handovers *handovers; /* may be NULL for a listed entry */
	bool hearsay;			  /* a copy of a flow whose owner we hear ourselves */

	/* Set by sync_flows_learn(). */
	int number;   /* the flow's slot, or LB_NO_SLOT */
	bool is_news; /* the flow is now in a state that the others do not know */
};

/* Only a backend that the service has is accepted, so no entry can send packets elsewhere. */
enum sync_result sync_flows_backend(const struct registry *registry, const struct sync_entry *entry,
				    const struct backend **backend);
enum sync_result sync_flows_learn(const struct registry *registry, struct sync_lesson *lesson,
				  uint64_t now);

/* The tuple of the client's packets. */
struct packet_tuple sync_flows_request(const struct tables *tables, const struct lb_flow *flow);
/* With a `word` of 0, the entry says that the flow has ended. */
struct sync_entry sync_flows_describe(const struct tables *tables, const struct lb_flow *flow,
				      uint64_t word, uint64_t now);
/* Slots have numbers with gaps, and places from 0 up to their count. Growth changes neither. */
uint32_t sync_flows_slots(const struct tables *tables);
uint32_t sync_flows_number(const struct tables *tables, uint32_t place);
uint32_t sync_flows_place(const struct tables *tables, uint32_t number);

/* Copies a slot that holds a live flow. */
bool sync_flows_read(const struct tables *tables, uint32_t number, uint64_t now,
		     struct lb_sync_event *out);
/* Changes the origin of a slot's flow, unless a packet has made the flow ours meanwhile. */
bool sync_flows_set_origin(const struct tables *tables, uint32_t number, uint8_t from, uint8_t to);

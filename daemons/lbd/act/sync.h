/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * `sync = INTERFACE`: joins the datapath's events and the link to the protocol (sync_exchange.h),
 * on the main thread. Every function takes NULL, which stands for sync being off.
 */
#pragma once

#include "act/datapath.h"
#include "act/sync_exchange.h"

#include <event2/event.h>

/* IPVS announces a connection seconds late, and some only by a second `lbd import`. */
#define SYNC_EXPECT_IPVS_NS (60 * NS_PER_S)
#define SYNC_EXPECT_NS (500 * NS_PER_MS)

struct sync;

struct sync_status {
	char interface[IF_NAMESIZE];
	struct error error; /* what keeps messages from leaving */
	uint64_t send_failures, overflows;
	bool joining;
};

/* Starts, changes or stops *sync, as the config says. After a failure all is as it was. */
int sync_configure(struct sync **sync, const struct config *config, struct datapath *datapath,
		   struct registry *registry, struct event_base *base, struct error *error);
/* Sends what is left to send. */
void sync_stop(struct sync *sync);

/* For flow_gc, whose context is the address of the pointer to the struct sync. */
/* Returns true if resetting the flow's ends is left to a peer. */
bool sync_flow_ended(void *context, const struct lb_flow *flow);
/* A bit for each origin whose flows are ours to end. `context` may be NULL too. */
uint32_t sync_origins_in_charge(void *context);

/* Waits, and goes on announcing flows although the event loop has ended. */
void sync_linger(struct sync *sync, uint64_t duration_ns);

/* For so long, a TCP packet of no known flow gets no RST, since the flow may yet be learned. */
void sync_expect_flows(const struct datapath *datapath, uint64_t duration_ns);

const struct sync_status *sync_status(const struct sync *sync);
struct sync_exchange *sync_exchange(struct sync *sync);

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The real datapath with a real config, run on single frames, in a network namespace of its own.
 * Clients are in 10.1.0.0/24 and fd00:1::/64, backends in 10.2.0.0/24 and fd00:2::/64,
 * and 10.3.0.0/24 and fd00:3::/64 lie behind a gateway.
 */
#pragma once

#include "act/datapath.h"
#include "act/registry.h"
#include "run.h"

struct rig {
	struct config *config;
	struct datapath *datapath;
	struct registry *registry;
	int front;
};

void rig_start(struct rig *rig, const char *config_text);
void rig_stop(struct rig *rig);

/* Each runs the program on the frame, leaves the outcome in it, and returns the action. */
int rig_tc(const struct rig *rig, struct frame *frame);
int rig_xdp(const struct rig *rig, struct frame *frame);

/* The flow of a client's packet with this key; all NULL if there is none. */
struct lb_slot rig_flow(const struct rig *rig, const struct vnf_flow_key *key);
/* Ends every flow and fragmented datagram. */
void rig_forget(const struct rig *rig);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Tells the datapath which addresses and ports are a service's or a backend's. */
#pragma once

#include "observe/network.h"
#include "act/registry.h"

/* Makes the datapath take the services' packets. Last after a new config. Returns a negative errno.
 */
int endpoints_sync(struct registry *registry, const struct config *config,
		   const struct network *network);
/* Whether the network has changed what the services listen on. */
bool endpoints_are_stale(const struct registry *registry, const struct network *network);

/*
 * The datapath looks at a port until a whole pass of flow_gc has found no flow on it. While
 * registry->ports.linger, that pass must note each flow.
 */
void endpoints_note_flow(struct registry *registry, const struct lb_flow *flow);
void endpoints_end_pass(struct registry *registry);

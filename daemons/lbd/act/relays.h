/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Under direct return, balancers may be each other's backends. A packet that one has sent to the
 * other looks like a client's, and would be sent back. So where this host is a backend itself, what
 * comes from another backend's MAC address, or out of a tunnel, is left to the host's server.
 */
#pragma once

#include "act/registry.h"
#include "observe/network.h"

/* Fills registry->relays. Returns whether they have changed, for endpoints_sync(). */
bool relays_find(struct registry *registry, const struct config *config,
		 const struct network *network);

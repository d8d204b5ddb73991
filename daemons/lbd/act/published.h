/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A backend on this host may be a container's published port: a NAT rule leads from it to the
 * container. lbd then takes the container for the backend, and forwards to it directly. When the
 * rule leads elsewhere, that is as if a reload had replaced the backend.
 */
#pragma once

#include "act/registry.h"
#include "observe/network.h"

/*
 * Sets the `endpoint` of the config's backends. The hooks must be attached. Returns whether any has
 * changed: the config must then be observed, reserved and committed again, or be reverted.
 */
bool published_follow(struct config *config, const struct network *network,
		      const struct registry *registry);
void published_revert(struct config *config);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the interface on which each address is to be limited. */
#pragma once

#include "host.h"

/*
 * Gives one assignment for each of the host's devices, in their order, or NULL. A peer that has no
 * interface yet is left out, with a note.
 */
struct assignment *place_peers(const struct host *host, const struct peers *peers,
			       const struct policy *policy, struct notes *notes,
			       struct error *error);
void place_free(const struct host *host, struct assignment *assignments);

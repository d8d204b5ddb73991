/* SPDX-License-Identifier: BSD-2-Clause */
/* Decides on which interface each address is to be limited. A pure function. */
#pragma once

#include "observe/routes.h"
#include "observe/state.h"

/*
 * Gives one assignment for each of the state's devices, in their order, or NULL. A peer that has no
 * interface yet is left out, with a warning.
 */
struct assignment *resolve_interface_peers(const struct state *state, const struct routes *routes,
					   const struct peers *peers, const struct config *config,
					   struct diagnostics *diagnostics, struct error *error);
void resolve_interface_free(const struct state *state, struct assignment *assignments);

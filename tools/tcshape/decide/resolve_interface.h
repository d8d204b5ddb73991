/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the interface on which each address is to be limited. */
#pragma once

#include "observe/state.h"

/*
 * Gives one assignment for each of the host's devices, in their order, or NULL. A peer that has no
 * interface yet is left out, with a note.
 */
struct assignment *resolve_interface_peers(const struct state *state, const struct peers *peers,
					   const struct config *config,
					   struct diagnostics *diagnostics, struct error *error);
void resolve_interface_free(const struct state *state, struct assignment *assignments);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Decides on which interface each address is to be limited. A pure function. */
#pragma once

#include "observe/routes.h"
#include "observe/state.h"

/*
 * Fills in a zeroed assignment for each of the state's devices, whose selectors the caller frees
 * whatever the outcome. A peer that has no interface yet is left out, with a warning.
 */
int resolve_interfaces(const struct state *state, const struct routes *routes,
		       const struct peers *peers, const struct config *config,
		       struct assignment *assignments, struct diagnostics *diagnostics,
		       struct error *error);

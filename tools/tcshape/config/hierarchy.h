/* SPDX-License-Identifier: BSD-2-Clause */
/* Joins the peers of a file into trees. */
#pragma once

#include "config/peers.h"

/*
 * Finds each peer's parent among the indexes in `by_as_id`, and hands Overhead down. Refuses a
 * parent that is missing, a loop, and a tree that is too deep.
 */
int hierarchy_link(struct peers *peers, const json_t *by_as_id, struct diagnostics *diagnostics,
		   struct error *error);

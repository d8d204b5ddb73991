/* SPDX-License-Identifier: BSD-2-Clause */
/* Decisions in words, for the log, `status`, `explain` and `simulate`. */
#pragma once

#include "decide/model.h"
#include "common/report/json.h"

struct explanation {
	char text[1536];
};

/* Their kernel ids, as a JSON array. */
json_t *explain_node_list(const struct snapshot *snapshot, nodemask nodes);
/* "node 1", or "nodes 0-1". */
struct explanation explain_nodes(const struct snapshot *snapshot, nodemask nodes);

/* These stay the same for ever, for scripts and metrics. */
const char *explain_state_name(const struct decision *decision);
const char *explain_action_name(enum action action);
const char *explain_source_name(enum access_source source);

/* A few words for a table. */
struct explanation explain_briefly(const struct snapshot *snapshot,
				   const struct decision *decision);
/* The decision's action and its cause: "move threads to node 1: ...". */
struct explanation explain_action(const struct snapshot *snapshot, const struct decision *decision);
/* Whole sentences, one on each line. */
struct explanation explain_fully(const struct snapshot *snapshot, const struct decision *decision);

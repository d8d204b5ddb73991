/* SPDX-License-Identifier: BSD-2-Clause */
/* Verdicts in words, for the log, `status`, `explain` and `simulate`. */
#pragma once

#include "decide/model.h"
#include "common/report/json.h"

struct words {
	char text[1536];
};

/* One guest in one decision. */
struct judgement {
	const struct thresholds *limits;
	const struct snapshot *snapshot;
	const struct guest_state *guest;
	const struct verdict *verdict;
};

/* Kernel ids: "1", or "0-1,4". */
struct cpuset explain_node_ids(const struct snapshot *snapshot, nodemask nodes);
/* The same as a JSON array. */
json_t *explain_node_list(const struct snapshot *snapshot, nodemask nodes);
/* "node 1", or "nodes 0-1". */
struct words explain_nodes(const struct snapshot *snapshot, nodemask nodes);

/* These stay the same for ever, for scripts and metrics. */
const char *explain_state_name(const struct judgement *judgement);
const char *explain_action_name(enum action action);
const char *explain_source_name(enum access_source source);

/* A few words for a table. */
struct words explain_briefly(const struct judgement *judgement);
/* The verdict's action and its cause: "move threads to node 1: ...". */
struct words explain_action(const struct judgement *judgement);
/* Whole sentences, one on each line. */
struct words explain_fully(const struct judgement *judgement);

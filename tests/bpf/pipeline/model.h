/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What <vnf/pipeline.h> says becomes of a packet at its first hook, in plain C with a list. Its
 * listener is never behind.
 */
#pragma once

#include "dissect.h"

#define MODEL_FLOWS_MAX 512
#define MODEL_WILDCARDS_MAX 8

struct model_flow {
	struct vnf_flow counts;
	struct vnf_flow_key rule_key;
	struct vnf_action rule;
	unsigned int copies;
	bool reset, finished[2];
};

struct model_wildcard {
	struct vnf_rule match;
	struct vnf_action rule;
};

struct model {
	struct vnf_pipeline_options options; /* with max_flows and the limits on copies */
	uint32_t hook;
	struct model_flow flows[MODEL_FLOWS_MAX];
	size_t flow_count;
	struct model_wildcard wildcards[MODEL_WILDCARDS_MAX];
	size_t wildcard_count;
	struct view first_fragments[MODEL_FLOWS_MAX];
	size_t first_fragment_count;
	struct vnf_pipeline_stats stats;
};

enum model_fate {
	MODEL_PASSED,
	MODEL_DROPPED,
	MODEL_HANDED,
	MODEL_REDIRECTED,
	MODEL_EARLY, /* a fragment that would wait for its first; the model has no clock for that */
};

struct model_outcome {
	enum model_fate fate;
	struct frame frame;
	uint32_t mark;
	struct vnf_flow_key key;
	uint32_t events; /* a bit for each enum vnf_event_type */
};

int model_set(struct model *model, const struct vnf_flow_key *key, const struct vnf_action *action);
struct model_outcome model_run(struct model *model, const struct frame *frame, uint32_t mark);

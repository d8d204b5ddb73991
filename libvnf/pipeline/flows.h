/* SPDX-License-Identifier: BSD-2-Clause */
/* For those in the suite who expire flows by timeouts of their own. */
#pragma once

#include <stdbool.h>

#include <vnf/pipeline.h>

typedef bool pipeline_due_fn(const void *context, const struct vnf_flow *flow);

/*
 * Removes a flow that a walk gave, if it is due, and then fills `last` as vnf_pipeline_remove()
 * does. A walk's copy can be a whole batch old, so the flow is read and judged once more.
 */
bool pipeline_remove_if(struct vnf_pipeline *pipeline, const struct vnf_flow *copy,
			pipeline_due_fn *is_due, const void *context, struct vnf_flow *last);

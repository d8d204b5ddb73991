/* SPDX-License-Identifier: BSD-2-Clause */
/* dpid on live interfaces: what its main thread owns. */
#pragma once

#include "act/privsep.h"
#include "act/worker.h"
#include "common/daemon/daemon.h"

struct dpid {
	struct daemon *daemon;
	const struct options *options;
	struct config *config;
	bool holding;
	uint32_t worker_count;
	struct inspector *inspectors[VNF_PIPELINE_MAX_QUEUES];
	struct worker *workers[VNF_PIPELINE_MAX_QUEUES];
	struct vnf_pipeline *pipeline;
	struct output *output;
	struct privsep *privsep;

	struct vnf_pipeline_stats at_tick;
	uint64_t records_lost_at_tick;
	uint64_t swept_ns, sweep_cost_ns;
	uint64_t warned_ns;
};

/* Its life, as struct daemon_type has it. It begins with `options`, and a `config` that it frees.
 */
int dpid_start(void *dpid, struct daemon *daemon, struct error *error);
int dpid_reload(void *dpid, struct error *error);
int dpid_stop(void *dpid, enum daemon_end end, struct error *error);

/* As counters_json() gives them. Adds the traffic to `top`; with `active`, that of open flows too.
 */
json_t *dpid_counters(const struct dpid *dpid, struct top *top, bool active);

/* SPDX-License-Identifier: BSD-2-Clause */
/* dpid on live interfaces: what its main thread owns. */
#pragma once

#include "act/datapath.h"
#include "act/privsep.h"
#include "act/worker.h"
#include "common/daemon/daemon.h"

struct dpid {
	struct daemon *daemon;
	const struct options *options;
	struct config *config;
	uint64_t start_ns;
	uint32_t worker_count;
	struct inspector *inspectors[VNF_PIPELINE_MAX_QUEUES];
	struct worker *workers[VNF_PIPELINE_MAX_QUEUES];
	struct datapath datapath;
	struct subscribers *subscribers;
	struct output output;
	struct privsep privsep;

	struct vnf_pipeline_stats at_tick;
	uint64_t records_lost_at_tick;
	bool losing_records;
	uint64_t swept_ns, sweep_cost_ns;
	uint64_t quiet_until_ns; /* when the next warning may be logged */
};

json_t *control_status(void *dpid);
void control_collect(void *dpid, struct metrics *metrics);
json_t *control_top(void *dpid, const json_t *request, struct error *error);

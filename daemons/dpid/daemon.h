/* SPDX-License-Identifier: BSD-2-Clause */
/* dpid on live interfaces: what its main thread owns. */
#pragma once

#include "act/privsep.h"
#include "common/daemon/control.h"
#include "common/daemon/loop.h"
#include "common/report/metrics.h"
#include "act/worker.h"

struct daemon {
	const struct options *options;
	struct config *config;
	bool holding;
	uint32_t worker_count;
	struct inspector *inspectors[VNF_PIPELINE_MAX_QUEUES];
	struct worker *workers[VNF_PIPELINE_MAX_QUEUES];
	struct vnf_pipeline *pipeline;
	struct output *output;
	struct privsep *keeper;
	struct loop *loop;
	struct control *control;
	struct metrics *metrics;

	struct vnf_pipeline_stats at_tick;
	uint64_t records_lost_at_tick;
	bool losing_records;
	uint64_t swept_ns, sweep_cost_ns;
	uint64_t warned_ns;
	const char *failure; /* why the loop was stopped */
};

/* Takes over `config`, and returns after SIGTERM. */
int daemon_run(const struct options *options, struct config *config, struct error *error);

/* queries.c: what the daemon answers. The context is the daemon. */
extern const struct control_command daemon_commands[];
metrics_collect_fn daemon_write_metrics;
json_t *daemon_totals(const struct daemon *daemon);

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A thread that serves one queue of the pipeline, with an inspector and a tracker of its own. The
 * main thread calls these functions; each takes the worker's lock.
 */
#pragma once

#include "observe/tracker.h"

struct worker;

/* `setup` needs no `kernel`. */
struct worker *worker_new(struct vnf_pipeline *pipeline, uint32_t queue,
			  const struct tracker_setup *setup, struct error *error);
void worker_free(struct worker *worker);

int worker_start(struct worker *worker, struct error *error);
/* Ends the thread, and reads what is left in the queue. */
void worker_stop(struct worker *worker);
void worker_end_flows(struct worker *worker);

/* Takes on a flow that the kernel has, unless it is known: all its copies were lost. */
void worker_adopt(struct worker *worker, const struct vnf_flow *flow);
void worker_reconfigure(struct worker *worker, const struct config *config);
void worker_report(struct worker *worker, struct tracker_stats *stats, struct top *top,
		   bool active);

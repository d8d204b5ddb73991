/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A thread that serves one queue of the pipeline, with an inspector and a tracker of its own. The
 * main thread calls these functions.
 */
#pragma once

#include "observe/tracker.h"

struct worker;

/* `setup` needs no `kernel`. */
struct worker *worker_start(struct vnf_pipeline *pipeline, uint32_t queue,
			    const struct tracker_setup *setup, struct error *error);
/* Ends the thread, reads what is left in the queue, and ends every flow. It may be called again. */
void worker_stop(struct worker *worker);
void worker_free(struct worker *worker);

/* Lends the worker's tracker, until the unlock. */
struct tracker *worker_lock(struct worker *worker);
void worker_unlock(struct worker *worker);

/* Takes on a flow that the kernel has, unless it is known: all its copies were lost. */
void worker_adopt(struct worker *worker, const struct vnf_flow *flow);

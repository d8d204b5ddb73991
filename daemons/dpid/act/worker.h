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
/* Call it before the filters come off. */
void worker_expect_detach(struct worker *worker);
/* Ends the thread, and leaves the queue and the flows to the next process. */
void worker_leave(struct worker *worker);
/* Ends the thread, and reads what is left in the queue. */
void worker_drain(struct worker *worker);
/* After that, ends every flow. */
void worker_stop(struct worker *worker);
void worker_free(struct worker *worker);

/* Lends the worker's tracker, until the unlock. */
struct tracker *worker_lock(struct worker *worker);
void worker_unlock(struct worker *worker);

/* These two go through all flows, a few at a time, and the worker goes on in between. */
void worker_walk(struct worker *worker, tracker_flow_fn *fn, void *context);
void worker_rejudge(struct worker *worker);

/* Takes on a flow that the kernel has, unless it is known: it is old, or its copies were lost. */
void worker_adopt(struct worker *worker, const struct vnf_flow *flow);

/* The flows of an earlier process. There may be millions. */
struct inheritance {
	struct inherited {
		struct vnf_flow_key key;
		uint64_t id;
	} *flows;
	size_t count;
};

/* Takes the array. The worker adopts those flows by and by, and inspects packets in between. */
void worker_inherit(struct worker *worker, struct inheritance *inheritance);
bool worker_is_inheriting(const struct worker *worker);

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Starts periodic jobs that each hold a socket: spread over their interval, a bounded number at
 * once, and the rest in the order in which they fell due. A job never overlaps itself.
 * Everything runs on the thread of the event base. Neither struct may move once it is set up.
 */
#pragma once

#include "common/config/units.h"
#include "common/net/address.h"

#include <event2/event.h>
#include <event2/event_struct.h>
#include <sys/queue.h>

struct probe_scheduler {
	struct event_base *base;
	struct event turn;
	uint64_t running, max_running;
	uint32_t phase;
	TAILQ_HEAD(, probe_job) queue;
};

struct probe_job {
	struct probe_scheduler *scheduler;
	/* Begins one run, which lasts until probe_job_done(). May call that, and may stop any job.
	 */
	void (*start)(void *arg);
	void *arg;
	struct event tick;
	uint64_t interval_ns, next_ns;
	uint32_t phase;
	bool running;
	bool due; /* a job that is due and not running is in the queue */
	TAILQ_ENTRY(probe_job) link;
};

/* Jobs may hold the soft RLIMIT_NOFILE over `divisor` of sockets. Stop the jobs before it. */
void probe_scheduler_init(struct probe_scheduler *scheduler, struct event_base *base,
			  unsigned int divisor);
void probe_scheduler_stop(struct probe_scheduler *scheduler);

/* The first run falls due within one interval of probe_job_set_interval(). */
void probe_job_init(struct probe_job *job, struct probe_scheduler *scheduler,
		    void (*start)(void *arg), void *arg);
void probe_job_set_interval(struct probe_job *job, uint64_t interval_ns);
/* Makes one more run fall due now. */
void probe_job_hasten(struct probe_job *job);
void probe_job_done(struct probe_job *job);
void probe_job_stop(struct probe_job *job);

/* Adds a timer, counted from now. Returns 0 or -1. */
int probe_arm(struct event *timer, uint64_t timeout_ns);
/* Returns a non-blocking socket that is connected or connecting, or a negative errno. */
int probe_connect(const struct endpoint *peer, int type);
/* Its two steps, for a socket that needs options. */
int probe_socket(const struct endpoint *peer, int type);
int probe_connect_socket(int fd, const struct endpoint *peer);

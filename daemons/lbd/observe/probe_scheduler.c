// SPDX-License-Identifier: BSD-2-Clause
#include "observe/probe_scheduler.h"

#include <event2/event.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <time.h>

/* Multiples of 2^32 over the golden ratio are evenly spread, however many are taken. */
#define GOLDEN_STEP 0x9e3779b9U
/* A backlog is started in slices, so that the loop serves its other events in between. */
#define STARTS_PER_TURN 64

struct probe_job {
	struct probe_scheduler *pacer;
	struct event *tick;
	probe_scheduler_start_fn *start;
	void *arg;
	uint64_t interval_us;
	uint64_t next_us;
	uint32_t phase;
	bool running;
	bool due; /* a job that is due and not running is in the queue */
	TAILQ_ENTRY(probe_job) link;
};

struct probe_scheduler {
	struct event_base *base;
	struct event *turn;
	unsigned int running;
	unsigned int max_running;
	uint32_t phase;
	TAILQ_HEAD(, probe_job) queue;
};

uint64_t probe_scheduler_now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int probe_scheduler_arm(struct event *event, uint64_t timeout_us)
{
	struct timeval timeout = { timeout_us / 1000000, timeout_us % 1000000 };

	/* The loop's cached time is as old as the callbacks before this one were long. */
	event_base_update_cache_time(event_get_base(event));
	return event_add(event, &timeout);
}

unsigned int probe_scheduler_descriptor_share(unsigned int divisor)
{
	struct rlimit limit = { .rlim_cur = 1024 };

	getrlimit(RLIMIT_NOFILE, &limit);

	rlim_t share = limit.rlim_cur / divisor;

	return share > UINT_MAX ? UINT_MAX : share ? share : 1;
}

static bool can_start(const struct probe_scheduler *pacer)
{
	return pacer->running < pacer->max_running && !TAILQ_EMPTY(&pacer->queue);
}

static void request_turn(struct probe_scheduler *pacer)
{
	if (can_start(pacer))
		probe_scheduler_arm(pacer->turn, 0);
}

static void on_turn(evutil_socket_t fd, short what, void *arg)
{
	struct probe_scheduler *pacer = arg;

	(void)fd;
	(void)what;
	for (int i = 0; i < STARTS_PER_TURN && can_start(pacer); i++) {
		struct probe_job *job = TAILQ_FIRST(&pacer->queue);

		TAILQ_REMOVE(&pacer->queue, job, link);
		job->due = false;
		job->running = true;
		pacer->running++;
		job->start(job->arg);
	}
	request_turn(pacer);
}

static void on_tick(evutil_socket_t fd, short what, void *arg)
{
	struct probe_job *job = arg;
	uint64_t now_us = probe_scheduler_now_us();

	(void)fd;
	(void)what;
	/* Whole intervals keep the phase, so that a stall does not bunch the jobs for good. */
	job->next_us += job->interval_us;
	if (job->next_us <= now_us)
		job->next_us += ((now_us - job->next_us) / job->interval_us + 1) * job->interval_us;
	probe_scheduler_arm(job->tick, job->next_us - now_us);

	if (!job->due && !job->running) {
		TAILQ_INSERT_TAIL(&job->pacer->queue, job, link);
		request_turn(job->pacer);
	}
	job->due = true;
}

struct probe_scheduler *probe_scheduler_new(struct event_base *base, unsigned int max_running)
{
	struct probe_scheduler *pacer = calloc(1, sizeof(*pacer));

	if (!pacer)
		return NULL;
	pacer->base = base;
	pacer->max_running = max_running;
	TAILQ_INIT(&pacer->queue);
	pacer->turn = evtimer_new(base, on_turn, pacer);
	if (!pacer->turn) {
		free(pacer);
		return NULL;
	}
	return pacer;
}

void probe_scheduler_free(struct probe_scheduler *pacer)
{
	if (!pacer)
		return;
	event_free(pacer->turn);
	free(pacer);
}

void probe_job_set_interval(struct probe_job *job, uint32_t interval_ms)
{
	uint64_t interval_us = interval_ms * 1000ULL;
	uint64_t delay_us = (uint64_t)((double)interval_us * job->phase / 0x1p32);

	if (interval_us == job->interval_us)
		return;
	job->interval_us = interval_us;
	job->next_us = probe_scheduler_now_us() + delay_us;
	probe_scheduler_arm(job->tick, delay_us);
}

struct probe_job *probe_job_new(struct probe_scheduler *pacer, uint32_t interval_ms,
				probe_scheduler_start_fn *start, void *arg)
{
	struct probe_job *job = malloc(sizeof(*job));

	if (!job)
		return NULL;
	*job = (struct probe_job){
		.pacer = pacer, .start = start, .arg = arg, .phase = pacer->phase
	};
	job->tick = evtimer_new(pacer->base, on_tick, job);
	if (!job->tick) {
		free(job);
		return NULL;
	}
	pacer->phase += GOLDEN_STEP;
	probe_job_set_interval(job, interval_ms);
	return job;
}

void probe_job_done(struct probe_job *job)
{
	if (!job->running)
		return;
	job->running = false;
	job->pacer->running--;
	if (job->due)
		TAILQ_INSERT_TAIL(&job->pacer->queue, job, link);
	request_turn(job->pacer);
}

void probe_job_free(struct probe_job *job)
{
	if (!job)
		return;
	probe_job_done(job);
	if (job->due)
		TAILQ_REMOVE(&job->pacer->queue, job, link);
	event_free(job->tick);
	free(job);
}

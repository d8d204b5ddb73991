// SPDX-License-Identifier: BSD-2-Clause
#include "observe/probe_scheduler.h"

#include <sys/resource.h>

/* Multiples of 2^32 over the golden ratio are evenly spread, however many are taken. */
#define GOLDEN_STEP 0x9e3779b9U
/* A backlog is started in slices, so that the loop serves its other events in between. */
#define STARTS_PER_TURN 64

int probe_arm(struct event *timer, uint64_t timeout_ns)
{
	struct timeval timeout = { timeout_ns / NS_PER_S, timeout_ns % NS_PER_S / 1000 };

	/* The loop's cached time is as old as the callbacks before this one were long. */
	event_base_update_cache_time(event_get_base(timer));
	return event_add(timer, &timeout);
}

int probe_socket(const struct endpoint *peer, int type)
{
	int fd = socket(address_family(&peer->address), type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	return fd < 0 ? error_negative(errno) : fd;
}

int probe_connect_socket(int fd, const struct endpoint *peer)
{
	struct sockaddr_storage address;
	socklen_t size = endpoint_to_sockaddr(peer, &address);

	if (connect(fd, (struct sockaddr *)&address, size) < 0 && errno != EINPROGRESS)
		return error_negative(errno);
	return 0;
}

int probe_connect(const struct endpoint *peer, int type)
{
	CLEANUP(close) int fd = probe_socket(peer, type);
	int result = fd < 0 ? fd : probe_connect_socket(fd, peer);

	return result ?: TAKE_FD(fd);
}

static bool can_start(const struct probe_scheduler *scheduler)
{
	return scheduler->running < scheduler->max_running && !TAILQ_EMPTY(&scheduler->queue);
}

static void request_turn(struct probe_scheduler *scheduler)
{
	if (can_start(scheduler))
		probe_arm(&scheduler->turn, 0);
}

static void on_turn(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct probe_scheduler *scheduler = arg;

	for (int i = 0; i < STARTS_PER_TURN && can_start(scheduler); i++) {
		struct probe_job *job = TAILQ_FIRST(&scheduler->queue);

		TAILQ_REMOVE(&scheduler->queue, job, link);
		job->due = false;
		job->running = true;
		scheduler->running++;
		job->start(job->arg);
	}
	request_turn(scheduler);
}

void probe_job_hasten(struct probe_job *job)
{
	if (!job->due && !job->running) {
		TAILQ_INSERT_TAIL(&job->scheduler->queue, job, link);
		request_turn(job->scheduler);
	}
	job->due = true;
}

static void on_tick(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct probe_job *job = arg;
	uint64_t now_ns = units_now_ns();

	/* Whole intervals keep the phase, so that a stall does not bunch the jobs for good. */
	job->next_ns += job->interval_ns;
	if (job->next_ns <= now_ns)
		job->next_ns += ((now_ns - job->next_ns) / job->interval_ns + 1) * job->interval_ns;
	probe_arm(&job->tick, job->next_ns - now_ns);
	probe_job_hasten(job);
}

void probe_scheduler_init(struct probe_scheduler *scheduler, struct event_base *base,
			  unsigned int divisor)
{
	struct rlimit limit = { .rlim_cur = 1024 };

	getrlimit(RLIMIT_NOFILE, &limit);
	*scheduler = (struct probe_scheduler){ base, .max_running = limit.rlim_cur / divisor ?: 1 };
	TAILQ_INIT(&scheduler->queue);
	evtimer_assign(&scheduler->turn, base, on_turn, scheduler);
}

void probe_scheduler_stop(struct probe_scheduler *scheduler)
{
	event_del(&scheduler->turn);
}

void probe_job_init(struct probe_job *job, struct probe_scheduler *scheduler,
		    void (*start)(void *arg), void *arg)
{
	*job = (struct probe_job){ scheduler, start, arg, .phase = scheduler->phase };
	evtimer_assign(&job->tick, scheduler->base, on_tick, job);
	scheduler->phase += GOLDEN_STEP;
}

void probe_job_set_interval(struct probe_job *job, uint64_t interval_ns)
{
	uint64_t delay_ns = (uint64_t)((double)interval_ns * job->phase / 0x1p32);

	if (interval_ns == job->interval_ns)
		return;
	job->interval_ns = interval_ns;
	job->next_ns = units_now_ns() + delay_ns;
	probe_arm(&job->tick, delay_ns);
}

void probe_job_done(struct probe_job *job)
{
	if (!job->running)
		return;
	job->running = false;
	job->scheduler->running--;
	if (job->due)
		TAILQ_INSERT_TAIL(&job->scheduler->queue, job, link);
	request_turn(job->scheduler);
}

void probe_job_stop(struct probe_job *job)
{
	probe_job_done(job);
	if (job->due)
		TAILQ_REMOVE(&job->scheduler->queue, job, link);
	event_del(&job->tick);
}

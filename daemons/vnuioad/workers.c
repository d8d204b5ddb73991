// SPDX-License-Identifier: BSD-2-Clause
#include "workers.h"

#include <fcntl.h>
#include <pthread.h>

/* libvirtd serves five requests of one client at a time. */
static const int lane_threads[LANE_COUNT] = { [LANE_READ] = 2, [LANE_ACT] = 2, [LANE_MEMORY] = 1 };

static bool put(const struct queue *queue, void *task)
{
	return TEMP_FAILURE_RETRY(write(queue->fds[1], &task, sizeof(task))) > 0;
}

static struct task *take(const struct queue *queue)
{
	void *task;

	return TEMP_FAILURE_RETRY(read(queue->fds[0], &task, sizeof(task))) > 0 ? task : NULL;
}

bool workers_submit(struct workers *workers, enum lane lane, struct task *task)
{
	bool queued = put(&workers->waiting[lane], task);

	workers->task_count += queued;
	return queued;
}

static void *work(void *context)
{
	const struct queue *queue = context;

	for (struct task *task; (task = take(queue));) {
		if (!queue->workers->stopping)
			task->work(task);
		put(&queue->workers->finished, task);
	}
	return NULL;
}

void workers_finish_one(struct workers *workers)
{
	struct task *task = take(&workers->finished);

	workers->task_count--;
	task->cancelled = workers->stopping;
	task->done(task);
}

int workers_start(struct workers *workers, struct error *error)
{
	int code = pipe2(workers->finished.fds, O_CLOEXEC) < 0 ? errno : 0;
	pthread_t thread;

	for (int lane = 0; !code && lane < LANE_COUNT; lane++) {
		struct queue *queue = &workers->waiting[lane];

		queue->workers = workers;
		if (pipe2(queue->fds, O_CLOEXEC) < 0 ||
		    fcntl(queue->fds[1], F_SETFL, O_NONBLOCK) < 0)
			code = errno;
		for (int i = 0; !code && i < lane_threads[lane]; i++)
			code = pthread_create(&thread, NULL, work, queue) ?: pthread_detach(thread);
	}
	return code ? error_errno(error, code, "cannot start the worker threads")
		    : workers->finished.fds[0];
}

void workers_stop(struct workers *workers)
{
	workers->stopping = true;
	while (workers->task_count)
		workers_finish_one(workers);
}

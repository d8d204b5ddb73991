// SPDX-License-Identifier: BSD-2-Clause
#include "act/workers.h"

#include <pthread.h>
#include <sys/eventfd.h>

/* libvirtd serves five requests of one client at a time. */
static const enum lane thread_lanes[] = { LANE_READ, LANE_READ, LANE_ACT, LANE_ACT, LANE_MEMORY };

struct queue {
	struct task *first, *last;
};

struct worker {
	struct workers *workers;
	enum lane lane;
	pthread_t thread;
};

struct workers {
	pthread_mutex_t lock;
	pthread_cond_t wake[LANE_COUNT];
	struct queue waiting[LANE_COUNT], finished;
	bool stopping;
	int event_fd;
	struct event *event;
	struct worker threads[ARRAY_SIZE(thread_lanes)];
	size_t thread_count;
};

static void push(struct queue *queue, struct task *task)
{
	task->next = NULL;
	*(queue->first ? &queue->last->next : &queue->first) = task;
	queue->last = task;
}

static void finish_all(struct task *task, bool cancelled)
{
	for (struct task *next; task; task = next) {
		next = task->next;
		task->cancelled = cancelled;
		task->done(task);
	}
}

void workers_submit(struct workers *workers, enum lane lane, struct task *task)
{
	pthread_mutex_lock(&workers->lock);
	push(&workers->waiting[lane], task);
	pthread_cond_signal(&workers->wake[lane]);
	pthread_mutex_unlock(&workers->lock);
}

void workers_post(struct workers *workers, struct task *task)
{
	pthread_mutex_lock(&workers->lock);
	push(&workers->finished, task);
	pthread_mutex_unlock(&workers->lock);
	eventfd_write(workers->event_fd, 1);
}

static struct task *wait_for_task(struct workers *workers, enum lane lane)
{
	struct queue *queue = &workers->waiting[lane];

	pthread_mutex_lock(&workers->lock);
	while (!queue->first && !workers->stopping)
		pthread_cond_wait(&workers->wake[lane], &workers->lock);

	struct task *task = workers->stopping ? NULL : queue->first;

	if (task)
		queue->first = task->next;
	pthread_mutex_unlock(&workers->lock);
	return task;
}

static void *work(void *context)
{
	const struct worker *worker = context;

	for (struct task *task; (task = wait_for_task(worker->workers, worker->lane));) {
		task->work(task);
		workers_post(worker->workers, task);
	}
	return NULL;
}

static void on_finished(evutil_socket_t fd, UNUSED short what, void *context)
{
	struct workers *workers = context;
	eventfd_t count;

	eventfd_read(fd, &count);
	pthread_mutex_lock(&workers->lock);

	struct task *tasks = TAKE(workers->finished.first);

	pthread_mutex_unlock(&workers->lock);
	finish_all(tasks, false);
}

static int start(struct workers *workers, struct event_base *base)
{
	workers->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (workers->event_fd < 0)
		return errno;
	workers->event =
		event_new(base, workers->event_fd, EV_READ | EV_PERSIST, on_finished, workers);
	if (!workers->event || event_add(workers->event, NULL) < 0)
		return ENOMEM;
	for (; workers->thread_count < ARRAY_SIZE(thread_lanes); workers->thread_count++) {
		struct worker *worker = &workers->threads[workers->thread_count];

		*worker = (struct worker){ workers, .lane = thread_lanes[workers->thread_count] };

		int code = pthread_create(&worker->thread, NULL, work, worker);

		if (code)
			return code;
	}
	return 0;
}

struct workers *workers_new(struct event_base *base, struct error *error)
{
	struct workers *workers = calloc(1, sizeof(*workers));
	int code = ENOMEM;

	if (workers) {
		pthread_mutex_init(&workers->lock, NULL);
		for (int lane = 0; lane < LANE_COUNT; lane++)
			pthread_cond_init(&workers->wake[lane], NULL);
		code = start(workers, base);
	}
	if (!code)
		return workers;
	error_format_errno(error, code, "cannot start the worker threads");
	workers_free(workers);
	return NULL;
}

void workers_free(struct workers *workers)
{
	if (!workers)
		return;
	pthread_mutex_lock(&workers->lock);
	workers->stopping = true;
	for (int lane = 0; lane < LANE_COUNT; lane++)
		pthread_cond_broadcast(&workers->wake[lane]);
	pthread_mutex_unlock(&workers->lock);
	for (size_t i = 0; i < workers->thread_count; i++)
		pthread_join(workers->threads[i].thread, NULL);
	for (int lane = 0; lane < LANE_COUNT; lane++)
		finish_all(workers->waiting[lane].first, true);
	finish_all(workers->finished.first, true);
	if (workers->event)
		event_free(workers->event);
	close_cleanup(&workers->event_fd);
	free(workers);
}

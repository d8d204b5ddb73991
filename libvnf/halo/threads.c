// SPDX-License-Identifier: BSD-2-Clause
/* The back end that runs the engines on threads of this process. */
#include "halo/engine.h"
#include "halo/internal.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct worker {
	struct threads *threads;
	pthread_t thread;
	uint32_t index;
};

/* Mapped, so that the pages of engines and results that are never used cost nothing. */
struct threads {
	struct halo_backend backend;
	uint32_t started;
	bool stopping;
	struct worker workers[HALO_MAX_ENGINES];
	pthread_rwlock_t tables_lock HALO_OWN_LINE;
	struct halo_machine machine;
	struct halo_shared shared;
};

static bool worker_run(struct worker *worker)
{
	struct threads *threads = worker->threads;

	if (halo_thread_poll(&threads->machine, worker->index) == HALO_WORK_NONE)
		return false;
	pthread_rwlock_rdlock(&threads->tables_lock);

	bool progress = halo_thread_run(&threads->machine, worker->index);

	pthread_rwlock_unlock(&threads->tables_lock);
	return progress;
}

static void worker_sleep(struct worker *worker)
{
	static const struct timespec retry = { .tv_nsec = HALO_RETRY_MS * 1000000L };
	struct threads *threads = worker->threads;
	enum halo_work work = halo_thread_prepare_sleep(&threads->machine, worker->index);

	if (work != HALO_WORK_NEW && !halo_load(&threads->stopping))
		syscall(SYS_futex, &threads->shared.doorbells[worker->index].asleep,
			FUTEX_WAIT_PRIVATE, 1, work == HALO_WORK_STALLED ? &retry : NULL);
}

static void *worker_main(void *argument)
{
	struct worker *worker = argument;
	unsigned int idle_polls = 0;

	pthread_setname_np(pthread_self(), HALO_DEVICE_NAME);
	while (!halo_load(&worker->threads->stopping)) {
		if (worker_run(worker)) {
			idle_polls = 0;
		} else if (idle_polls < HALO_IDLE_POLLS) {
			idle_polls++;
			halo_relax();
		} else {
			worker_sleep(worker);
		}
	}
	return NULL;
}

static void threads_set_table(struct halo_backend *backend, uint32_t table,
			      const struct table_view *view)
{
	struct threads *threads = (struct threads *)backend;

	pthread_rwlock_wrlock(&threads->tables_lock);
	halo_set_table(&threads->machine, table, view);
	pthread_rwlock_unlock(&threads->tables_lock);
}

static int threads_attach(struct halo_backend *backend, uint32_t table,
			  const struct table_shape *shape, void *memory)
{
	struct table_view view;

	table_view_init(&view, shape, memory);
	threads_set_table(backend, table, &view);
	return 0;
}

static void threads_detach(struct halo_backend *backend, uint32_t table)
{
	threads_set_table(backend, table, NULL);
}

static void threads_wake(struct halo_backend *backend, uint32_t thread)
{
	syscall(SYS_futex, &backend->shared->doorbells[thread].asleep, FUTEX_WAKE_PRIVATE, 1);
}

static void threads_stop(struct threads *threads)
{
	halo_store(&threads->stopping, true);
	halo_fence();
	for (uint32_t i = 0; i < threads->started; i++) {
		halo_store(&threads->shared.doorbells[i].asleep, 0);
		threads_wake(&threads->backend, i);
		pthread_join(threads->workers[i].thread, NULL);
	}
	pthread_rwlock_destroy(&threads->tables_lock);
}

static void threads_close(struct halo_backend *backend, bool inherited)
{
	struct threads *threads = (struct threads *)backend;

	if (!inherited)
		threads_stop(threads);
	munmap(threads, sizeof(*threads));
}

static const struct halo_backend_ops threads_ops = {
	.attach = threads_attach,
	.detach = threads_detach,
	.wake = threads_wake,
	.close = threads_close,
};

/* The thread blocks every signal, so that the program's handlers stay on its own threads. */
static int worker_start(struct worker *worker, const uint32_t *cpu)
{
	pthread_attr_t attributes;
	cpu_set_t cpus;
	sigset_t all;

	sigfillset(&all);
	pthread_attr_init(&attributes);

	int error = pthread_attr_setsigmask_np(&attributes, &all);

	if (!error && cpu) {
		CPU_ZERO(&cpus);
		CPU_SET(*cpu, &cpus);
		error = pthread_attr_setaffinity_np(&attributes, sizeof(cpus), &cpus);
	}
	if (!error)
		error = pthread_create(&worker->thread, &attributes, worker_main, worker);
	pthread_attr_destroy(&attributes);
	return -error;
}

int halo_threads_open(const struct halo_start *start, bool bind, struct halo_backend **backend)
{
	struct threads *threads = mmap(NULL, sizeof(*threads), PROT_READ | PROT_WRITE,
				       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (threads == MAP_FAILED)
		return -ENOMEM;
	threads->backend = (struct halo_backend){ &threads_ops, &threads->shared };
	/* Busy engines would otherwise keep an attach waiting for ever. */
	threads->tables_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
	threads->machine.shared = &threads->shared;
	threads->machine.engine_count = start->engines;
	threads->machine.thread_count = start->threads;
	for (uint32_t i = 0; i < start->threads; i++) {
		threads->workers[i] = (struct worker){ .threads = threads, .index = i };

		int error = worker_start(&threads->workers[i], bind ? &start->cpus[i] : NULL);

		if (error) {
			threads_close(&threads->backend, false);
			return error;
		}
		threads->started++;
	}
	*backend = &threads->backend;
	return 0;
}

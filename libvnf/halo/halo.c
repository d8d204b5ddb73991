// SPDX-License-Identifier: BSD-2-Clause
/* Creating the engines, attaching tables, and the writer's side of the lock bits. */
#include "base/options.h"
#include "halo/internal.h"
#include "table/internal.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_ENGINES 16
#define DEFAULT_HYBRID_FLOWS 64
#define DEFAULT_FLOW_WINDOW 1024

_Static_assert(VNF_HALO_MAX_ENGINES == HALO_MAX_ENGINES && VNF_HALO_MAX_TABLES == HALO_MAX_TABLES &&
		       VNF_HALO_MAX_LINES < HALO_LINES,
	       "the public limits fit the shared area");

static unsigned int forks;

static void count_fork(void)
{
	forks++;
}

static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, count_fork);
}

/* In the child of a fork, the engines and their locks stay the parent's, and read its tables. */
static bool is_inherited(const struct vnf_halo *halo)
{
	return halo->forks != forks;
}

/* `ours` starts zeroed. */
static int read_options(struct vnf_halo_options *ours, const struct vnf_halo_options *theirs)
{
	int error = theirs ? sized_read(ours, sizeof(*ours), theirs,
					SIZE_THROUGH(struct vnf_halo_options, flow_window))
			   : 0;

	if (error)
		return error;
	if (ours->backend > VNF_HALO_KERNEL || (ours->flags & ~VNF_HALO_HYBRID))
		return -ENOTSUP;
	ours->engines = ours->engines ?: DEFAULT_ENGINES;
	ours->hybrid_flows = ours->hybrid_flows ?: DEFAULT_HYBRID_FLOWS;
	ours->flow_window = ours->flow_window ?: DEFAULT_FLOW_WINDOW;
	/* A threshold that the register cannot reach would keep every lookup in software. */
	if (ours->engines > HALO_MAX_ENGINES || ours->threads > ours->engines ||
	    (ours->cpus && !ours->threads) || ours->hybrid_flows > halo_estimate_flows(UINT32_MAX))
		return -EINVAL;
	return 0;
}

/* By default the threads take the caller's CPUs from the last down, and leave it the first. */
static int place_threads(struct vnf_halo_options *options, struct halo_start *start)
{
	uint32_t cpu = CPU_SETSIZE;
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		return -errno;
	if (!options->threads)
		options->threads = CPU_COUNT(&allowed) - 1 ?: 1;
	if (options->threads > options->engines)
		options->threads = options->engines;
	*start = (struct halo_start){
		.versions = { HALO_ABI_VERSION, TABLE_LAYOUT_VERSION },
		.engines = options->engines,
		.threads = options->threads,
	};
	for (uint32_t i = 0; i < start->threads; i++) {
		do
			cpu = (cpu + CPU_SETSIZE - 1) % CPU_SETSIZE;
		while (!CPU_ISSET(cpu, &allowed));
		start->cpus[i] = options->cpus ? options->cpus[i] : cpu;
	}
	return 0;
}

static int open_backend(struct vnf_halo *halo, const struct vnf_halo_options *options)
{
	struct halo_start start;
	int error = read_options(&halo->options, options) ?: place_threads(&halo->options, &start);

	if (error)
		return error;

	bool bind = halo->options.cpus;

	halo->options.cpus = NULL;
	if (halo->options.backend == VNF_HALO_KERNEL)
		return halo_kernel_open(&start, &halo->backend);
	return halo_threads_open(&start, bind, &halo->backend);
}

int vnf_halo_create(const struct vnf_halo_options *options, struct vnf_halo **out)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct vnf_halo *halo = aligned_alloc(_Alignof(struct vnf_halo), sizeof(*halo));

	if (!halo)
		return -ENOMEM;
	memset(halo, 0, sizeof(*halo));
	pthread_once(&once, watch_forks);
	halo->forks = forks;

	int error = open_backend(halo, options);

	if (error) {
		free(halo);
		return error;
	}
	halo->shared = halo->backend->shared;
	for (uint32_t i = 0; i < HALO_LINES; i++)
		halo->lines[i] = (struct vnf_halo_line){ halo, i * HALO_LINE_SLOTS, false };
	*out = halo;
	return 0;
}

void vnf_halo_destroy(struct vnf_halo *halo)
{
	if (!halo)
		return;
	for (int i = 0; i < HALO_MAX_TABLES; i++)
		vnf_halo_detach(halo->tables[i]);
	halo->backend->ops->close(halo->backend, is_inherited(halo));
	free(halo);
}

int vnf_halo_get_info(const struct vnf_halo *halo, struct vnf_halo_info *info)
{
	struct vnf_halo_info ours = {
		.busy_waits = halo_load(&halo->busy_waits),
		.writer_waits = halo_load(&halo->writer_waits),
		.backend = halo->options.backend,
		.engines = halo->options.engines,
		.threads = halo->options.threads,
	};

	for (uint32_t i = 0; i < ours.engines; i++) {
		const struct halo_counters *counters = &halo->shared->ports[i].counters;
		uint32_t peak = halo_load(&counters->scoreboard_peak);

		ours.queries += halo_load(&counters->queries);
		ours.metadata_misses += halo_load(&counters->metadata_misses);
		ours.query_retries += halo_load(&counters->retries);
		if (peak > ours.scoreboard_peak)
			ours.scoreboard_peak = peak;
	}
	return sized_write(info, &ours, sizeof(ours),
			   SIZE_THROUGH(struct vnf_halo_info, scoreboard_peak));
}

/* Announcing the write first turns new queries away, so the writer cannot starve. */
static void writer_acquire(void *context, uint32_t bucket)
{
	const struct vnf_halo_table *attached = context;
	uint32_t *lock = halo_lock_word(attached->halo->shared, attached->index, bucket);
	unsigned int turns = 0;

	if (is_inherited(attached->halo) || !(halo_add(lock, HALO_LOCK_WRITER) & HALO_LOCK_QUERIES))
		return;
	halo_add(&attached->halo->writer_waits, 1);
	while (halo_load(lock) & HALO_LOCK_QUERIES)
		halo_pause(&turns);
}

static void writer_release(void *context, uint32_t bucket)
{
	const struct vnf_halo_table *attached = context;

	if (!is_inherited(attached->halo))
		halo_add(halo_lock_word(attached->halo->shared, attached->index, bucket),
			 -HALO_LOCK_WRITER);
}

static void writer_destroy(void *context)
{
	vnf_halo_detach(context);
}

/* The distributor's hash. Addresses that differ in any bit spread over all engines. */
static uint32_t engine_of(const struct vnf_halo *halo, const struct vnf_table *table)
{
	uint64_t hash = table_fold((uintptr_t)table, 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9;

	return (hash >> 32) * halo->options.engines >> 32;
}

static int claim_index(struct vnf_halo *halo, struct vnf_halo_table *attached)
{
	for (attached->index = 0; attached->index < HALO_MAX_TABLES; attached->index++) {
		struct vnf_halo_table *vacant = NULL;

		if (__atomic_compare_exchange_n(&halo->tables[attached->index], &vacant, attached,
						false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED))
			return 0;
	}
	return -ENOSPC;
}

int vnf_halo_attach(struct vnf_halo *halo, struct vnf_table *table, struct vnf_halo_table **out)
{
	if (table->hook.context)
		return -EBUSY;

	struct vnf_halo_table *attached =
		aligned_alloc(_Alignof(struct vnf_halo_table), sizeof(*attached));

	if (!attached)
		return -ENOMEM;
	*attached = (struct vnf_halo_table){
		.halo = halo,
		.table = table,
		.engine = engine_of(halo, table),
	};

	int error = claim_index(halo, attached);

	if (!error) {
		error = halo->backend->ops->attach(halo->backend, attached->index,
						   &table->view.shape, table->memory.base);
		if (error)
			halo_store(&halo->tables[attached->index], NULL);
	}
	if (error) {
		free(attached);
		return error;
	}
	halo_store(&halo->shared->flow_registers[attached->index], 0);
	table->hook =
		(struct table_hook){ writer_acquire, writer_release, writer_destroy, attached };
	*out = attached;
	return 0;
}

void vnf_halo_detach(struct vnf_halo_table *attached)
{
	if (!attached)
		return;

	struct vnf_halo *halo = attached->halo;

	if (!is_inherited(halo)) {
		halo_drain(attached);
		halo->backend->ops->detach(halo->backend, attached->index);
	}
	attached->table->hook = (struct table_hook){ 0 };
	halo_store(&halo->tables[attached->index], NULL);
	free(attached);
}

int vnf_halo_table_get_info(const struct vnf_halo_table *attached, struct vnf_halo_table_info *info)
{
	struct vnf_halo_table_info ours = {
		.engine = attached->engine,
		.active_flows = halo_load(&attached->active_flows),
		.in_software = halo_load(&attached->in_software),
	};

	return sized_write(info, &ours, sizeof(ours),
			   SIZE_THROUGH(struct vnf_halo_table_info, reserved));
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* The client's side of HALO: what a core and the interconnect would do, and the back ends. */
#pragma once

#include <vnf/halo.h>

#include "halo/abi.h"

/* Where the engines run. A back end supplies the shared area, threads, and access to tables. */
struct halo_backend {
	const struct halo_backend_ops *ops;
	struct halo_shared *shared;
};

/* All may overlap but close(). */
struct halo_backend_ops {
	int (*attach)(struct halo_backend *backend, uint32_t table, const struct table_shape *shape,
		      void *memory);
	void (*detach)(struct halo_backend *backend, uint32_t table);
	/* Called after clearing the thread's doorbell. */
	void (*wake)(struct halo_backend *backend, uint32_t thread);
	/* In the child of a fork, `inherited` leaves the engines to the parent. */
	void (*close)(struct halo_backend *backend, bool inherited);
};

/* `bind` is false if start->cpus are only a default, which the process's threads do not need. */
int halo_threads_open(const struct halo_start *start, bool bind, struct halo_backend **backend);
int halo_kernel_open(const struct halo_start *start, struct halo_backend **backend);

static inline void halo_relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

struct vnf_halo_line {
	struct vnf_halo *halo;
	uint32_t first_result;
	bool taken;
} HALO_OWN_LINE;

struct vnf_halo_table {
	struct vnf_halo *halo;
	struct vnf_table *table;
	uint32_t index;
	uint32_t engine;
	/* Threads update these three without a lock. A lost count only lengthens a window. */
	uint32_t window_lookups;
	uint32_t active_flows;
	bool in_software;
} HALO_OWN_LINE;

struct vnf_halo {
	struct halo_backend *backend;
	struct halo_shared *shared;
	struct vnf_halo_options options; /* with the defaults filled in, and no `cpus` */
	unsigned int forks;		 /* that lay behind the process which created it */
	uint64_t busy_waits HALO_OWN_LINE;
	uint64_t writer_waits;
	struct vnf_halo_table *tables[HALO_MAX_TABLES];
	uint16_t result_tables[HALO_RESULTS]; /* the table of each result's latest query */
	/* The first VNF_HALO_MAX_LINES are for callers. Blocking lookups borrow the rest. */
	struct vnf_halo_line lines[HALO_LINES];
};

/* One step of a wait for another thread: spins at first, then naps. Start with `*turns` at 0. */
void halo_pause(unsigned int *turns);

/* Waits until no query for the table is in flight. */
void halo_drain(const struct vnf_halo_table *attached);

/* Linear counting: how many flows leave a flow register with these bits set. */
uint32_t halo_estimate_flows(uint32_t bits);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Where the engines run. A back end supplies the shared area, threads, and access to tables. */
#pragma once

#include "halo/abi.h"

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

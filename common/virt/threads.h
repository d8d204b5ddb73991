/* SPDX-License-Identifier: BSD-2-Clause */
/* The host threads that work for a QEMU process, as the kernel has them. */
#pragma once

#include "common/virt/cpuset.h"

enum thread_role {
	THREAD_VCPU,
	THREAD_EMULATOR,
	THREAD_IO,
	THREAD_VHOST,	     /* one of QEMU's own, as from Linux 6.4 */
	THREAD_KERNEL_VHOST, /* a kernel thread, as before */
};

struct thread {
	pid_t tid;
	enum thread_role role;
	unsigned int id; /* of a vCPU or I/O thread */
};

/* A zeroed one is empty. */
struct threads {
	struct thread *items;
	size_t count;
};

void threads_clear(struct threads *threads);

/* Adds the process's own threads, but for io_uring's, whose CPUs the kernel lets nobody set. */
int threads_list(pid_t pid, struct threads *threads, struct error *error);
/* Adds its vhost kernel threads. On kernels that have those, this looks at every process. */
int threads_list_kernel(pid_t pid, struct threads *threads, struct error *error);

/*
 * QEMU names its threads only if asked to. Without names, this takes those that have run guest code
 * under KVM for the vCPUs, in the order of their ids. Returns whether they had names.
 */
bool threads_find_vcpus(struct threads *threads);

/* A numeric field of a thread's `stat`, as proc(5) counts them, or -1. */
long long thread_stat(pid_t tid, int field);

/* Each returns 0 or a negative errno. */
int thread_get_cpus(pid_t tid, struct cpuset *cpus);
int thread_set_cpus(pid_t tid, const struct cpuset *cpus);

/* Gives `cpus` to every emulator and vhost thread of the process. */
int threads_follow_emulator(pid_t pid, const struct cpuset *cpus, struct error *error);

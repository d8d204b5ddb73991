/* SPDX-License-Identifier: BSD-2-Clause */
/* A guest's CPU use, and on which nodes, from /proc alone: libvirt may be busy with a slow move. */
#pragma once

#include "observe/host.h"
#include "common/virt/threads.h"

struct cpu_usage;

struct cpu_use {
	double seconds;		  /* of all its threads, since the last reading */
	double wait_seconds;	  /* that its vCPU and vhost threads spent waiting for a CPU */
	double vcpu_share;	  /* the vCPUs' part of that */
	double shares[NODES_MAX]; /* the part that ran on each node's usable CPUs */
};

/* Watches the process, and its vCPU and vhost threads. NULL if it is gone, or memory is. */
struct cpu_usage *cpu_usage_new(pid_t pid, const struct threads *threads);
/* Whether cpu_usage_new() would make the same one. */
bool cpu_usage_watches(const struct cpu_usage *usage, pid_t pid, const struct threads *threads);

/* Folds a reading that spans `seconds` into the guest's averages; `number` as policy_smooth(). */
void cpu_use_apply(const struct cpu_use *use, const struct host *host, double seconds,
		   uint64_t number, struct guest_state *guest);

/* NULL once the process is gone. The result belongs to `usage`, which free() ends. */
const struct cpu_use *cpu_usage_read(struct cpu_usage *usage, const struct host *host);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Where a guest's memory is, and where its vCPUs fault on it. Arrays are by node index. */
#pragma once

#include "decide/model.h"

/*
 * Adds up a numa_maps file: huge pages alone, or else anonymous and shared memory, but not the
 * program's own files. Reading it walks the page tables, which takes milliseconds.
 */
void pages_read_resident(FILE *numa_maps, const struct topology *topology, bool huge,
			 double *bytes);

/* Adds a thread's recent NUMA hinting faults, from its `sched` file. */
void pages_read_faults(FILE *sched, const struct topology *topology, double *faults);
/* The kernel's counts fade only as new faults come, so they outlast memory that has left a node. */
void pages_forget_stale_faults(const double *resident_bytes, double *faults);

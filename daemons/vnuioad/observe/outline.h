/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What is cheap to learn about a QEMU process. Most of what a guest gains or loses raises no
 * event, so a change in this says when to read it afresh. Any thread.
 */
#pragma once

#include "common/virt/cpuset.h"

struct outline {
	uint64_t threads; /* a hash of its threads and their CPUs, in which helpers come and go */
	uint64_t devices; /* a hash of its NICs and KVM vCPUs */
	double mapped_bytes, resident_bytes;
};

struct outline outline_read(pid_t pid);

/* Whether its memory has grown or shrunk by enough to matter to a guest of that size. */
bool outline_memory_differs(const struct outline *a, const struct outline *b, double guest_bytes);

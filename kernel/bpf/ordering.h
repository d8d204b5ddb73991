/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Acquire ordering for memory that eBPF programs share, with each other or with user space.
 *
 * A writer fills a record and then publishes it with a compare-and-swap or an exchange, which every
 * JIT makes a full barrier. A reader loads what was published and then the record. arm64 may do
 * those two loads in either order, even with a branch between them, and eBPF has no acquiring load
 * before Linux 6.15. But no CPU can load from an address before it knows that address.
 */
#pragma once

#include <linux/types.h>

/* Returns 0. A read at an address with this added comes after the read that gave `loaded`. */
static inline __attribute__((always_inline, unused)) __u64 order_after(__u64 loaded)
{
#if !defined(__bpf__)
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	loaded = 0;
#elif defined(__TARGET_ARCH_x86) /* which keeps loads in order */
	asm volatile("" ::: "memory");
	loaded = 0;
#else
	asm volatile("%0 &= 0" : "+r"(loaded) : : "memory");
#endif
	return loaded;
}

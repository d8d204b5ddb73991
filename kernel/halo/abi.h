/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What libvnf and the engines share: one mapped area, and the module's ioctls. This is private to
 * the two. A module and a library work together only if they agree on HALO_ABI_VERSION and on
 * TABLE_LAYOUT_VERSION, so either can change in any release.
 *
 * A client can write all of the area at any time. An engine therefore keeps its own state outside
 * it, reads each field of a query once, and checks every index.
 */
#pragma once

#include <linux/ioctl.h>

#include "table/layout.h"

#ifdef __KERNEL__
#include <linux/atomic.h>
#include <linux/nospec.h>
#define halo_load(pointer) smp_load_acquire(pointer)
#define halo_store(pointer, value) smp_store_release(pointer, value)
#define halo_add(pointer, value) ((uint32_t)atomic_fetch_add(value, (atomic_t *)(pointer)))
#define halo_or(pointer, value) atomic_or(value, (atomic_t *)(pointer))
#define halo_fence() smp_mb()
#define halo_checked_index(index, limit) array_index_nospec(index, limit)
#else
#define halo_load(pointer) __atomic_load_n(pointer, __ATOMIC_ACQUIRE)
#define halo_store(pointer, value) __atomic_store_n(pointer, value, __ATOMIC_RELEASE)
#define halo_add(pointer, value) __atomic_fetch_add(pointer, value, __ATOMIC_SEQ_CST)
#define halo_or(pointer, value) __atomic_fetch_or(pointer, value, __ATOMIC_RELAXED)
#define halo_fence() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define halo_checked_index(index, limit) (index)
#endif

#define HALO_ABI_VERSION 1
#define HALO_DEVICE_NAME "vnf_halo"

/* The paper's sizes. */
#define HALO_SCOREBOARD_QUERIES 10
#define HALO_METADATA_TABLES 10
#define HALO_FLOW_BITS 32
#define HALO_LINE_SLOTS 8

#define HALO_MAX_ENGINES 64
#define HALO_MAX_TABLES 1024
#define HALO_RING_QUERIES 16 /* a power of two that holds a scoreboard's worth */
#define HALO_LINES 160
#define HALO_RESULTS (HALO_LINES * HALO_LINE_SLOTS)
#define HALO_LOCKS 4096

/* A lock word counts the queries that hold it, and above them the writers that want it. */
#define HALO_LOCK_WRITER 0x10000u
#define HALO_LOCK_QUERIES (HALO_LOCK_WRITER - 1)

#define HALO_OWN_LINE __attribute__((aligned(64)))

enum halo_status {
	HALO_UNUSED,
	HALO_PENDING,
	HALO_FOUND,
	HALO_ABSENT,
	HALO_REFUSED, /* the query named no attached table */
};

struct halo_query {
	uint32_t sequence; /* the query's position in the ring plus one, written last */
	uint32_t table;
	uint32_t result;
	uint32_t reserved;
	uint8_t key[TABLE_MAX_KEY_SIZE];
} HALO_OWN_LINE;

/* Written by the engine, which never reads it back. */
struct halo_counters {
	uint64_t queries;
	uint64_t metadata_misses;
	uint64_t retries;
	uint64_t scoreboard_peak;
};

/* An engine's ring. Its busy bit is set while `sent` is a full scoreboard ahead of `retired`. */
struct halo_port {
	uint32_t sent HALO_OWN_LINE;
	uint32_t retired HALO_OWN_LINE;
	struct halo_counters counters;
	struct halo_query ring[HALO_RING_QUERIES];
};

/* A thread sets `asleep` and looks at its rings once more. A client that sees it set wakes it. */
struct halo_doorbell {
	uint32_t asleep;
} HALO_OWN_LINE;

struct halo_shared {
	struct halo_doorbell doorbells[HALO_MAX_ENGINES];
	struct halo_port ports[HALO_MAX_ENGINES];
	uint32_t locks[HALO_LOCKS];
	uint32_t flow_registers[HALO_MAX_TABLES];
	uint64_t statuses[HALO_RESULTS]; /* enum halo_status; eight fill a line */
	uint8_t values[HALO_RESULTS][TABLE_MAX_VALUE_SIZE];
};

/* A cache line has no spare bit here, so each bucket shares a word with a few others. */
static inline uint32_t *halo_lock_word(struct halo_shared *shared, uint32_t table, uint64_t bucket)
{
	return &shared->locks[(bucket + table * 2654435761ull) % HALO_LOCKS];
}

static inline void halo_count_flow(struct halo_shared *shared, uint32_t table, uint64_t hash)
{
	uint32_t bit = 1u << (hash % HALO_FLOW_BITS);

	if (!(halo_load(&shared->flow_registers[table]) & bit))
		halo_or(&shared->flow_registers[table], bit);
}

/* This struct and its ioctl never change, so any library can learn that a module is not its own. */
struct halo_versions {
	uint32_t abi;
	uint32_t layout;
};

/* Thread i runs engines i, i + threads, and so on. */
struct halo_start {
	struct halo_versions versions;
	uint32_t engines;
	uint32_t threads;
	uint32_t cpus[HALO_MAX_ENGINES];
};

struct halo_attach {
	uint32_t table;
	uint32_t reserved;
	uint64_t memory; /* the address of the table's memory, on a page boundary */
	uint64_t shape;	 /* the address of its struct table_shape */
};

#define HALO_IOCTL_TYPE 0xBA
#define HALO_GET_VERSIONS _IOR(HALO_IOCTL_TYPE, 0x40, struct halo_versions)
#define HALO_START _IOW(HALO_IOCTL_TYPE, 0x41, struct halo_start)
#define HALO_ATTACH _IOW(HALO_IOCTL_TYPE, 0x42, struct halo_attach)
#define HALO_DETACH _IO(HALO_IOCTL_TYPE, 0x43) /* the argument is the table's number */
#define HALO_WAKE _IO(HALO_IOCTL_TYPE, 0x44)   /* the argument is the thread's number */

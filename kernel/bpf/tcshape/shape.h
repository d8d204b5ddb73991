/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The maps of tcshape's programs. Each shaped interface has its own set, which its filters keep
 * alive. They are all that tcshape remembers between runs, so they are a stored format: a change
 * to any struct here needs a new SHAPE_VERSION.
 */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>

#include "bpf/suite.h"

#define SHAPE_VERSION 1

#define SHAPE_MAJOR SUITE_SHAPE_MAJOR

/* A class id is the minor number of an HTB class, and an index into the arrays. 0 is no class. */
#define SHAPE_CLASS_UNLISTED 1
#define SHAPE_CLASS_FIRST_PEER 2

/*
 * Adding a class makes the kernel visit every other class of that qdisc, so one HTB of 10,000
 * takes many seconds to build. Classes are therefore kept in shards, by id. Shard 0 is the root
 * itself. Each other shard is an HTB below the root's class SHAPE_SHARD_BASE + shard, and has that
 * number for its major too.
 */
#define SHAPE_SHARD_CLASSES 128
#define SHAPE_SHARD_BASE 0xf000U
#define SHAPE_CLASS_END SHAPE_SHARD_BASE

#define SHAPE_NAME_SIZE 64
#define SHAPE_COST_SHIFT 20

enum shape_direction {
	SHAPE_INGRESS,
	SHAPE_EGRESS,
	SHAPE_DIRECTIONS,
};

enum shape_kind {
	SHAPE_IPV4 = 1,
	SHAPE_IPV6,
	SHAPE_MARK,
};

/* The trie matches from `kind` on, so `bits` is this plus the length of the prefix. */
#define SHAPE_KIND_BITS 32

/* The key of the maps `exact` (addresses, marks) and `prefixes`. The value is a 32-bit class id. */
struct shape_key {
	__u32 bits;
	__u32 kind;
	__u32 value[4];
};

struct shape_limit {
	__u64 cost;	 /* nanoseconds a byte, shifted left by SHAPE_COST_SHIFT; 0 for no limit */
	__u64 target_ns; /* the backlog allowed under lasting overload */
	__u64 burst_ns;	 /* the backlog allowed just after a pause, and to small packets */
};

enum shape_naming {
	SHAPE_UNNAMED,
	SHAPE_NAMED_BY_NUMBER,
	SHAPE_NAMED_BY_STRING,
};

/* `classes`, by class id. Only user space writes it. */
struct shape_class {
	struct shape_limit limit[SHAPE_DIRECTIONS];
	__u64 naming;
	char name[SHAPE_NAME_SIZE]; /* the AS_ID */
};

/* `gates`, by class id * SHAPE_DIRECTIONS + direction. User space only clears or copies one. */
struct shape_gate {
	struct bpf_spin_lock lock;
	__u32 padding;
	__u64 cost;	   /* the limit's cost when the last packet was charged */
	__u64 drained_ns;  /* when the queue will have sent all that was admitted */
	__u64 last_ns;	   /* the same, but without the last packet if that was a GSO packet */
	__u64 empty_ns;	   /* when a packet last found it empty */
	__u64 drops;	   /* packets, counting each segment of a GSO packet */
	__u64 dropped_ns;  /* when it last dropped one */
	__u64 catch_up_ns; /* until when it runs slower than usual */
};

/* `--default-rate 0`, which overrides the config file. */
#define SHAPE_NO_RATE (~0ULL)

/* The flags of the run that set the limits, which `tcshape set` carries on. Zero if not given. */
struct shape_flags {
	__u64 default_bps;
	__u64 max_bps;
	char device[16];
};

/* The only entry of `settings`. Every version starts with `version`. */
struct shape_settings {
	__u32 version;
	__u32 revision; /* a hash of the programs, by which a newer tcshape knows to replace them */
	__u32 ifb_index;
	__u32 mark_mask; /* 0 if no class goes by mark */
	struct shape_flags flags;
};

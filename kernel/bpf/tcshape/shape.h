/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The maps of tcshape's programs. Each shaped interface has its own set, which its filters keep
 * alive. They are all that tcshape remembers between runs, so they are a stored format: a change
 * to any struct here needs a new SHAPE_VERSION.
 */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>

#define SHAPE_VERSION 2

/* A class id is an index into the arrays. 0 is no class. */
#define SHAPE_CLASS_UNLISTED 1
#define SHAPE_CLASS_FIRST_PEER 2
/* The most classes from one up to its root, both included. */
#define SHAPE_DEPTH_MAX 16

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
	SHAPE_PEER_MARK, /* the mark, then the class id of the peer */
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
	__u64 cost; /* nanoseconds a byte, shifted left by SHAPE_COST_SHIFT; 0 for no limit */
	__u64 minimum_cost; /* the most that a full parent raises `cost` to; 0 for no bound */
	__u64 burst_ns;	    /* the queue that a flow may have just after a pause */
	__u32 parent;	    /* the nearest class above that has a limit, or 0 */
	__s32 overhead_bytes;
};

enum shape_naming {
	SHAPE_UNNAMED,
	SHAPE_NAMED_BY_NUMBER,
	SHAPE_NAMED_BY_STRING,
};

/* What was asked for a class. The programs do not read it. */
struct shape_terms {
	__u64 bps[SHAPE_DIRECTIONS]; /* 0 for no limit */
	__u64 minimum_bps[SHAPE_DIRECTIONS];
	__u32 parent;
	__s32 overhead_bytes;
	__u32 mark; /* not 0 in a peer's own limit by application, whose parent is the peer */
	__u32 padding;
};

/* `classes`, by class id. Only user space writes it. */
struct shape_class {
	struct shape_limit limit[SHAPE_DIRECTIONS];
	struct shape_terms terms;
	__u64 naming;
	char name[SHAPE_NAME_SIZE]; /* the AS_ID */
};

/* A value of `flows`. Times are those of bpf_ktime_get_ns(). */
struct shape_flow {
	__u64 clock_ns;	  /* when its next packet may leave */
	__u64 release_ns; /* when the wheel lets go of the last one that waited */
	__u64 empty_ns;	  /* when a packet last found nothing of the flow's ahead of it */
	__u64 signal_ns;  /* when a lasting queue is next to cost a mark or a drop; 0 without one */
	__u64 split_ns;	  /* until when its packets follow a GSO packet that is being split */
	__u32 datagram_bytes; /* of the last one admitted, with all its fragments */
	__u32 next_seq;	      /* what follows the furthest TCP data seen */
	__u32 tag;	      /* tells it from others with this index */
	__u16 signals;	      /* marks and drops of late */
	__u16 dropped;	      /* whether its last packet was */
};

/*
 * `gates`, by class id * SHAPE_DIRECTIONS + direction. User space only clears or copies one. A
 * packet within its limit touches no more than the first 64 bytes.
 */
struct shape_gate {
	struct bpf_spin_lock lock;
	__u32 level;	  /* by which it slows its children: log2 of the factor, in 16.16 bits */
	__u64 clock_ns;	  /* when it will have sent all that it has admitted */
	__u64 cost;	  /* of a byte of the last packet, which a full parent raises */
	__u64 limit_cost; /* the limit's cost then */
	__u64 busy_ns;	  /* until when its packets must go by their flows */
	__u64 bytes, packets;
	__s32 lead;	/* how far its children are ahead of its clock, smoothed */
	__u32 integral; /* the lasting part of `level`, in 8.24 bits */

	__u64 period_ns; /* in which `lead` counts */
	__u64 drops;	 /* packets, counting each segment of a GSO packet */
	__u64 ecn_marks;
	struct shape_flow newcomers; /* the first packets of all flows count as one flow */
};

/*
 * `carried`, indexed as `gates`: what earlier programs had counted. Only user space uses it, and so
 * can still add to it once the new programs run.
 */
struct shape_carried {
	__u64 bytes, packets, drops, ecn_marks;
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

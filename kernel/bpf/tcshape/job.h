/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What tcshape's programs know of the packet in hand. */
#pragma once

#include <vnf/bpf/parse.h>
#include "bpf/tcshape/shape.h"

#define SHAPE_INLINE static __always_inline __attribute__((unused))
/* A global function, which the verifier checks only once. It must check its pointers. */
#define SHAPE_SHARED __noinline

#define MS 1000000ULL
#define FRAME_BYTES 1514
/* More than the largest datagram takes, with the headers of all its fragments. */
#define DATAGRAM_BYTES (72 * 1024)

/* The classes that a packet is in by itself: its peer's, the peer's for its mark, and the mark's.
 */
#define JOB_HEADS 3

struct job {
	struct packet packet;
	__u64 now_ns;
	__u64 start_ns;	  /* when it may leave; in the past for a flow that has rested */
	__u64 release_ns; /* when it does; 0 for at once */
	/* What the slowest of its classes asks for a byte: of all flows, and of one. */
	__u64 class_cost, flow_cost;
	__u64 burst_ns;
	__u64 flow_hash;
	__u32 heads[JOB_HEADS]; /* those with a limit; only the first may be 0 if another is not */
	__u32 bytes;		/* on the wire, with the headers of every segment */
	__u32 segments;
	__s32 overhead_bytes;
	__u8 direction;
	bool essential;	 /* the rest of an admitted datagram, or neighbour discovery */
	bool urgent;	 /* never waits */
	bool splittable; /* it may go round by the device that splits GSO packets */
	bool calm;	 /* every class has room for it now */
	bool busy;	 /* its flow has a queue, or has just lost a packet */
	bool overrun;	 /* one of them has admitted far more than it can send */
	bool marked;
};

/* Tests set this, and so run minutes of traffic in a moment. */
volatile __u64 simulated_now_ns;

SHAPE_INLINE __u64 shape_now_ns(void)
{
	return simulated_now_ns ?: bpf_ktime_get_ns();
}

enum verdict {
	VERDICT_PASS,
	VERDICT_DROP,
	VERDICT_SPLIT,
};

SHAPE_INLINE __u64 lesser(__u64 a, __u64 b)
{
	return a < b ? a : b;
}

SHAPE_INLINE __u64 greater(__u64 a, __u64 b)
{
	return a > b ? a : b;
}

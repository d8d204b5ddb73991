/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The pipeline's maps, for eBPF and user space alike. No process adopts another's. */
#pragma once

#include <vnf/bpf/packet.h>

/* The values of <vnf/pipeline.h>, which eBPF cannot include; pipeline/flows.c checks them. */
enum pipeline_miss {
	PIPELINE_MISS_PASS,
	PIPELINE_MISS_CLONE,
	PIPELINE_MISS_LISTEN,
};

enum pipeline_flag {
	PIPELINE_TRACK = 0x01,
	PIPELINE_COUNT_ONCE = 0x02,
	PIPELINE_FAIL_CLOSED = 0x04,
	PIPELINE_CLONE_ALL = 0x08,
	PIPELINE_IGNORE_VLAN = 0x10,
	PIPELINE_INNER_IP = 0x20,
	PIPELINE_CLONE_TUNNELS = 0x40,
	PIPELINE_KEEP_CLOSED = 0x80,
	PIPELINE_ALL_FLAGS = 0xff,
};

enum pipeline_action {
	PIPELINE_DROP = 0x01,
	PIPELINE_MARK = 0x02,
	PIPELINE_DSCP = 0x04,
	PIPELINE_KEEP_COPYING = 0x08,
	PIPELINE_REWRITE = 0x10,
	PIPELINE_SET_MACS = 0x20,
	PIPELINE_REDIRECT = 0x40,
	PIPELINE_EDITS = PIPELINE_REWRITE | PIPELINE_SET_MACS | PIPELINE_REDIRECT,
	PIPELINE_ALL_ACTIONS = 0x7f,
};

enum pipeline_hook {
	PIPELINE_INGRESS = 0x1,
	PIPELINE_EGRESS = 0x2,
	PIPELINE_XDP = 0x4,
};

enum pipeline_event {
	PIPELINE_CLONED,
	PIPELINE_HANDED,
	PIPELINE_TUNNEL,
	PIPELINE_ENDED,
};

struct pipeline_settings {
	__u32 miss;
	__u32 flags;
	__u32 queues;
	__u16 tcp_copies, udp_copies;
	__u16 tag_seed;
};

/*
 * A flow's key has its lower end as the source. A packet's side is 0 if it travels as the key
 * does, and 1 if it travels against it.
 */
static inline __attribute__((always_inline, unused)) __u8
pipeline_side(const struct packet_tuple *tuple)
{
	if (tuple->src.halves[1] != tuple->dst.halves[1])
		return tuple->src.halves[1] > tuple->dst.halves[1];
	if (tuple->src.halves[0] != tuple->dst.halves[0])
		return tuple->src.halves[0] > tuple->dst.halves[0];
	return tuple->src_port > tuple->dst_port;
}

static inline __attribute__((always_inline, unused)) void
pipeline_reverse(struct packet_tuple *tuple)
{
	union packet_address address = tuple->src;
	__be16 port = tuple->src_port;

	tuple->src = tuple->dst;
	tuple->dst = address;
	tuple->src_port = tuple->dst_port;
	tuple->dst_port = port;
}

struct pipeline_rule {
	__u32 mark, mark_mask;
	__u8 actions;
	__u8 dscp;
	__u8 edit_side; /* the side that PIPELINE_EDITS act on */
	__u8 unused;
};

/* Up to 96 bytes, the kernel keeps one with its key in 192. Arrays go by side. */
struct pipeline_flow {
	__u64 packets[2], bytes[2];
	__u64 first_ns; /* also its id */
	__u64 last_ns;
	struct pipeline_rule rule;
	__u32 ifindex;
	__u32 copies;
	__u32 last_tick; /* when last_ns was set */
	__u8 first_side;
	__u8 queue;
	__u8 translated;
	__u8 reset;
	__u8 finished[2];
};

_Static_assert(sizeof(struct pipeline_flow) <= 96, "a flow would take a third more memory");

/* Kept apart, under the flow's key, since few flows have one. */
struct pipeline_edit {
	struct packet_tuple tuple;
	__u32 ifindex;
	__u8 macs[12]; /* as in the frame */
};

/* The cookie of each record. An ENDED one has the struct pipeline_flow as its packet. */
struct pipeline_note {
	struct packet_tuple key;
	__u64 flow_id;
	__u8 event;
	__u8 hook;
	__u8 side;
	__u8 reply;
	__u32 unused;
};

/* The input of vnf_set_rule, which gets it as a packet. */
struct pipeline_command {
	__u8 link_header[16];
	struct packet_tuple key;
	__u64 flow_id;
	struct pipeline_rule rule;
	__u8 side;
};

struct pipeline_stats {
	__u64 packets, bytes;
	__u64 not_ip, malformed, fragments;
	__u64 cloned, handed, lost, refused, overflow, dropped;
};

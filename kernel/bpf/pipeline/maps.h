/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The pipeline's maps, for eBPF and user space alike. A later release resumes from the flows, the
 * labels, the globals and the rings' records. To change any of them, raise PIPELINE_LAYOUT and
 * convert the earlier layout in libvnf/pipeline/resume.c.
 */
#pragma once

#include <vnf/bpf/packet.h>
#include <vnf/pipeline.h>

#define PIPELINE_LAYOUT 2
#define PIPELINE_EDITS (VNF_ACTION_REWRITE | VNF_ACTION_SET_MACS | VNF_ACTION_REDIRECT)
/* Beside enum vnf_event_type: a fragment that waits for its first. The library deals with it. */
#define PIPELINE_EARLY 0xff

/* The cookie of a re-injected packet. */
enum pipeline_return {
	PIPELINE_UNCOUNTED,
	PIPELINE_COUNTED,     /* by its flow */
	PIPELINE_WAITED,      /* it was early, and starts afresh */
	PIPELINE_DROP = 0x10, /* these two are added to the first two */
	PIPELINE_REJECT = 0x20,
};

struct pipeline_settings {
	__u32 miss;
	__u32 flags;
	__u32 queues;
	__u32 max_flows;
	__u32 max_wildcards;
	__u16 tcp_copies, udp_copies;
	__u16 tag_seed;
	bool preemptible;
};

struct pipeline_queue {
	__u64 served_ns;
	bool dispatching;
} __attribute__((aligned(64)));

/* What user space and the programs both change. */
struct pipeline_globals {
	__u32 layout;
	__u32 marked_bits; /* every rule's mask, together */
	__u32 wildcard_bank;
	bool left_to_tc; /* some edit has been */
	__u8 hold;	 /* an enum vnf_hold */
	__u16 tag_seed;	 /* these two are for the next process */
	__u32 queue_count;
	struct pipeline_queue queues[VNF_PIPELINE_MAX_QUEUES];
};

/*
 * A flow's key has its lower end as the source. A packet's side is 0 if it travels as the key
 * does, and 1 if it travels against it.
 */
PACKET_INLINE __u8 pipeline_side(const struct packet_tuple *tuple)
{
	if (tuple->src.halves[1] != tuple->dst.halves[1])
		return tuple->src.halves[1] > tuple->dst.halves[1];
	if (tuple->src.halves[0] != tuple->dst.halves[0])
		return tuple->src.halves[0] > tuple->dst.halves[0];
	return tuple->src_port > tuple->dst_port;
}

/* Takes a sorted key. Tunnels vary their ports by direction, so theirs do not count. */
PACKET_INLINE __u32 pipeline_queue_of(const struct packet_tuple *key, bool by_port, __u32 queues)
{
	__u64 hash = key->src.halves[0] + key->src.halves[1] * 3 + key->dst.halves[0] * 5 +
		     key->dst.halves[1] * 7;

	if (by_port)
		hash += (__u32)key->src_port << 16 | key->dst_port;
	hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15ull;
	return (hash >> 32) * queues >> 32;
}

/* A VNF_ACTION_... above the first eight, as pipeline_rule.more has it. */
#define PIPELINE_MORE(action) ((action) >> 8)

struct pipeline_rule {
	__u32 mark, mark_mask;
	union {
		struct {
			__u8 actions;
			__u8 dscp;
			__u8 edit_side; /* the side that PIPELINE_EDITS act on */
			__u8 more;
		};
		__u32 published; /* at once, after the mark */
	};
};

#define PIPELINE_NO_WILDCARD 0xffffffffu
#define PIPELINE_PREFIX_LEAD_BITS 32

/* What a wildcard rule asks of a packet's source, or of its destination. */
struct pipeline_match {
	union packet_address address, mask;
	__u16 first_port, port_span;
};

struct pipeline_wildcard {
	struct pipeline_rule rule;
	__u32 next;
	struct pipeline_match ends[2];
	__s16 protocol; /* or -1 */
	__u8 families;	/* 1 for IPv4, 2 for IPv6 */
};

struct pipeline_prefix {
	__u32 bits;
	__u16 bank, end;
	union packet_address address;
};

/*
 * Up to 160 bytes, the hash map keeps one with its key in 256. What every packet needs comes first.
 * Arrays go by side.
 */
struct pipeline_flow {
	union {
		struct {
			struct pipeline_rule rule;
			__u32 serial; /* the low half of its id */
		};
		/* The second has rule.published and the serial, so one swap cannot hit another
		 * flow. */
		__u64 rule_words[2];
	};
	__u32 last_tick; /* when last_ns was set */
	__u8 first_side;
	__u8 link_bytes; /* before the IP header, in its first packet */
	__u8 translated;
	__u8 reset;
	__u64 packets[2], bytes[2];
	__u32 in_ifindex[2], out_ifindex[2];
	__u64 first_ns; /* also its id */
	__u64 last_ns;
	__u32 ifindex;
	__u32 copies;
	__u8 finished[2];
	/* What the wire had beyond `packets`, and `bytes` less link_bytes each. Mostly nothing. */
	__s64 more_packets[2], more_bytes[2];
	__s64 withheld;
};

_Static_assert(sizeof(struct pipeline_flow) <= 152, "a flow would take another cache line");

/* near.h has the design of these. */
#define NEAR_WAYS 8
#define NEAR_BUCKET_BITS 13
#define NEAR_BUCKETS (1u << NEAR_BUCKET_BITS)
#define NEAR_SLOTS (NEAR_BUCKETS * NEAR_WAYS)

struct near_bucket {
	__u64 word;
	__u32 far_flows; /* rises before one is added, and falls after it is removed */
	__u32 has_parts; /* one of its keys has had a label in parts */
};

struct near_slot {
	struct packet_tuple key;
	struct pipeline_flow flow;
} __attribute__((aligned(64)));

struct near_table {
	struct near_bucket buckets[NEAR_BUCKETS];
	struct near_slot slots[NEAR_SLOTS];
	__u32 flow_count; /* of both parts */
};

/* The label of the flow in the slot of the same number, if it is short. */
struct near_label {
	union near_label_head {
		struct {
			__u32 flow_id; /* its low half */
			__u16 bytes;
			__u16 version; /* odd during a change */
		};
		__u64 word;
	} head;
	__u8 data[184];
};

/* Any other label is cut into parts that each take 256 bytes of the kernel's. */
struct pipeline_label_key {
	struct packet_tuple key;
	__u64 part;
};

struct pipeline_label {
	__u32 flow_id; /* its low half */
	__u16 bytes;   /* of all parts */
	__u8 data[146];
};

/* Kept apart, under the flow's key, since few flows have one. */
struct pipeline_edit {
	struct packet_tuple tuple;
	__u32 ifindex;
	__u8 macs[12];	 /* as in the frame */
	bool left_to_tc; /* XDP has passed one of its packets, for vnf_after_xdp to edit */
};

/* The cookie of each record. An ENDED one has the struct pipeline_flow as its packet. */
struct pipeline_note {
	struct packet_tuple key;
	__u64 flow_id;
	__u8 event;
	__u8 hook;
	__u8 side;
	__u8 reply;
	__u8 waited; /* an early fragment that has been sent back before */
	__u8 dropped;
	__u8 unused[2];
};

/* The input of vnf_set_rule, which gets it as a packet. */
struct pipeline_command {
	__u8 link_header[16];
	struct packet_tuple key;
	__u64 flow_id;
	struct pipeline_rule rule;
};

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The pipeline's maps, and what it knows of the packet in hand. */
#pragma once

#define UPCALL_MAX_BACKLOG_BYTES (1024 * 1024ul)

#include <vnf/bpf/parse.h>
#include "bpf/pipeline/maps.h"
#include <vnf/bpf/upcall.h>

#define INLINE static __always_inline

const volatile struct pipeline_settings settings;
__u32 marked_bits; /* every rule's mask, together */

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct packet_tuple);
	__type(value, struct pipeline_flow);
} vnf_flows SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct packet_tuple);
	__type(value, struct pipeline_edit);
} vnf_edits SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct pipeline_stats);
} vnf_stats SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, UPCALL_MAX_QUEUES);
	__type(key, __u32);
	__type(value, __u32);
} vnf_rings SEC(".maps");

enum fate {
	FATE_PASS,
	FATE_DROP,
	FATE_HANDED,
	FATE_REDIRECT,
};

/* One packet's way through one hook. */
struct visit {
	struct packet packet;
	struct pipeline_note note;
	__u32 bytes;
	__u32 ifindex;
	__u16 tag;
	bool seen;	/* an earlier hook has counted it */
	bool returning; /* from our own listener */
	bool may_hand;
};

INLINE bool option(__u32 flag)
{
	return settings.flags & flag;
}

INLINE struct pipeline_stats *get_stats(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&vnf_stats, &zero);
}

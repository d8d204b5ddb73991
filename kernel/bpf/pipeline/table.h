/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The programs' side of the flow table. near.h has the design. */
#pragma once

#include "bpf/pipeline/near.h"
#include "bpf/pipeline/state.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct near_table));
} vnf_near SEC(".maps");

/* The far part. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct packet_tuple);
	__type(value, struct pipeline_flow);
} vnf_flows SEC(".maps");

#define SLOT_FAR NEAR_SLOTS /* the flow may be in the far part */
#define SLOT_NONE (NEAR_SLOTS + 1)

struct new_flow {
	struct pipeline_rule rule;
	__u32 ifindex;
	__u8 side;
	__u8 translated;
	__u8 link_bytes;
};

INLINE struct near_table *near_table(void)
{
	return bpf_map_lookup_elem(&vnf_near, &(__u32){ 0 });
}

__noinline __u32 find_slot(const struct packet_tuple *key)
{
	struct near_table *table = near_table();

	if (!table || !key)
		return SLOT_NONE;

	struct near_place place = near_place_of(table, key);
	__u64 way = near_find(&place, key);

	if (way != NEAR_NO_WAY)
		return place.number * NEAR_WAYS + way;
	return NEAR_READ(place.bucket->far_flows) ? SLOT_FAR : SLOT_NONE;
}

/* Takes a key on the caller's own stack. */
INLINE struct pipeline_flow *find_flow(const struct packet_tuple *key)
{
	__u64 slot = find_slot(key);
	struct near_table *table;

	barrier_var(slot);
	if (slot >= NEAR_SLOTS)
		return slot == SLOT_FAR ? bpf_map_lookup_elem(&vnf_flows, key) : NULL;
	table = near_table();
	if (!table)
		return NULL;
	barrier_var(table);
	return &table->slots[slot].flow;
}

INLINE int add_far(struct near_bucket *bucket, const struct packet_tuple *key,
		   const struct pipeline_flow *flow)
{
	int err;

	__sync_fetch_and_add(&bucket->far_flows, 1);
	err = bpf_map_update_elem(&vnf_flows, key, flow, BPF_NOEXIST);
	if (err)
		__sync_fetch_and_add(&bucket->far_flows, -1);
	return err;
}

/* Call it when find_flow() has failed. */
__noinline int add_flow(const struct packet_tuple *key, const struct new_flow *new)
{
	struct near_table *table = near_table();

	if (!table || !key || !new)
		return -EINVAL;
	if (!near_reserve(table, settings.max_flows))
		return -E2BIG;

	struct packet_tuple copy = *key; /* Linux 6.1 takes no argument of ours as a map's key */
	__u64 now_ns = bpf_ktime_get_ns();
	struct pipeline_flow flow = {
		.rule = new->rule,
		.serial = now_ns,
		.first_ns = now_ns,
		.last_ns = now_ns,
		.ifindex = new->ifindex,
		.first_side = new->side,
		.link_bytes = new->link_bytes,
		.translated = new->translated,
	};
	struct near_place place = near_place_of(table, &copy);
	enum near_result result = near_add(&place, &copy, &flow);
	int err = result == NEAR_PRESENT ? -EEXIST : 0;

	if (result == NEAR_NO_PLACE)
		err = add_far(place.bucket, &copy, &flow);
	if (err)
		__sync_fetch_and_add(&table->flow_count, -1);
	return err;
}

__noinline int remove_flow(const struct packet_tuple *key)
{
	struct near_table *table = near_table();

	if (!table || !key)
		return -EINVAL;

	struct packet_tuple copy = *key;
	struct near_place place = near_place_of(table, &copy);

	if (near_find(&place, &copy) != NEAR_NO_WAY) {
		__u64 way = near_unlink(&place, &copy);

		if (way == NEAR_NO_WAY)
			return -ENOENT;
		near_release(&place, way);
	} else if (bpf_map_delete_elem(&vnf_flows, &copy) == 0) {
		__sync_fetch_and_add(&place.bucket->far_flows, -1);
	} else {
		return -ENOENT;
	}
	__sync_fetch_and_add(&table->flow_count, -1);
	return 0;
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * The caller's own bytes about each flow. A short label of a near flow lies in mapped memory, and
 * hides any other. The rest are cut into parts, and kept in a hash map.
 */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include <bpf/bpf.h>

#include "pipeline/internal.h"

#define PART_BYTES sizeof(((struct pipeline_label *)0)->data)

/* Gives NULL unless this very flow is in the near part. */
static struct near_label *near_label_of(const struct flow_table *table,
					const struct near_place *place,
					const struct packet_tuple *key, uint64_t flow_id)
{
	uint64_t way = near_find(place, key);

	if (way == NEAR_NO_WAY || NEAR_READ(place->slots[way].flow.first_ns) != flow_id)
		return NULL;
	return &table->labels[place->number * NEAR_WAYS + way];
}

/* Fails while another thread writes there, and for good if a process died at that. */
static bool write_near(struct near_label *near, uint32_t flow_id, const void *label, size_t bytes)
{
	union near_label_head old = { .word = NEAR_READ(near->head.word) };
	union near_label_head new = { .version = old.version + 1 };

	if (old.version % 2 || !__sync_bool_compare_and_swap(&near->head.word, old.word, new.word))
		return false;
	memcpy(near->data, label, bytes);
	new = (union near_label_head){ { flow_id, bytes, old.version + 2 } };
	__atomic_store_n(&near->head.word, new.word, __ATOMIC_RELEASE);
	return true;
}

static int read_near(const struct near_label *near, uint32_t flow_id, void *label, size_t room)
{
	union near_label_head head;

	do {
		head.word = __atomic_load_n(&near->head.word, __ATOMIC_ACQUIRE);
		if (head.flow_id != flow_id || !head.bytes || head.bytes > sizeof(near->data))
			return -ENOENT;
		if (head.bytes > room)
			return -EMSGSIZE;
		memcpy(label, near->data, head.bytes);
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
	} while (NEAR_READ(near->head.word) != head.word);
	return head.bytes;
}

/* Parts have no gaps, so the first that is missing is the end. */
void label_forget(const struct flow_table *table, const struct packet_tuple *flow_key)
{
	struct pipeline_label_key key = { *flow_key, 0 };

	if (!NEAR_READ(near_place_of(table->near, flow_key).bucket->has_parts))
		return;
	while (bpf_map_delete_elem(table->fds.label_parts, &key) == 0)
		key.part++;
}

static int write_parts(const struct flow_table *table, const struct packet_tuple *flow_key,
		       uint32_t flow_id, const void *label, size_t bytes)
{
	struct pipeline_label_key key = { *flow_key, 0 };
	int err = 0;

	for (size_t at = 0; at < bytes && !err; at += PART_BYTES, key.part++) {
		struct pipeline_label part = { .flow_id = flow_id, .bytes = bytes };

		memcpy(part.data, (const char *)label + at, MIN(bytes - at, PART_BYTES));
		err = bpf_map_update_elem(table->fds.label_parts, &key, &part, BPF_ANY);
	}
	if (err)
		label_forget(table, flow_key);
	return err == -E2BIG ? -ENOSPC : err;
}

/* A process may have died between two parts, so each must agree with the first. */
static int read_parts(const struct flow_table *table, const struct packet_tuple *flow_key,
		      uint32_t flow_id, void *label, size_t room)
{
	struct pipeline_label_key key = { *flow_key, 0 };
	size_t bytes = 1;

	for (size_t at = 0; at < bytes; at += PART_BYTES, key.part++) {
		struct pipeline_label part;

		if (bpf_map_lookup_elem(table->fds.label_parts, &key, &part) ||
		    part.flow_id != flow_id || (at && part.bytes != bytes))
			return -ENOENT;
		bytes = part.bytes;
		if (bytes > room)
			return -EMSGSIZE;
		memcpy((char *)label + at, part.data, MIN(bytes - at, PART_BYTES));
	}
	return bytes;
}

int label_set(const struct flow_table *table, const struct packet_tuple *key, uint64_t flow_id,
	      const void *label, size_t bytes)
{
	struct near_place place = near_place_of(table->near, key);
	struct near_label *near;
	int err;

	if (!table->labels)
		return -ENOSPC;
	if (!bytes || bytes > VNF_PIPELINE_MAX_LABEL_BYTES)
		return -EMSGSIZE;
	near = near_label_of(table, &place, key, flow_id);
	if (near && bytes <= sizeof(near->data) && write_near(near, flow_id, label, bytes))
		return 0;
	__atomic_store_n(&place.bucket->has_parts, true, __ATOMIC_RELAXED);
	err = write_parts(table, key, flow_id, label, bytes);
	if (near)
		write_near(near, flow_id, label, 0);
	return err;
}

int label_get(const struct flow_table *table, const struct packet_tuple *key, uint64_t flow_id,
	      void *label, size_t room)
{
	struct near_place place = near_place_of(table->near, key);
	const struct near_label *near =
		table->labels ? near_label_of(table, &place, key, flow_id) : NULL;
	int result = near ? read_near(near, flow_id, label, room) : -ENOENT;

	if (result != -ENOENT || !NEAR_READ(place.bucket->has_parts))
		return result;
	return read_parts(table, key, flow_id, label, room);
}

int vnf_pipeline_set_label(struct vnf_pipeline *pipeline, const struct vnf_flow_key *key,
			   uint64_t flow_id, const void *label, size_t bytes)
{
	struct packet_tuple sorted;

	pipeline_sort_key(key, &sorted);
	return label_set(&pipeline->table, &sorted, flow_id, label, bytes);
}

int vnf_pipeline_get_label(const struct vnf_pipeline *pipeline, const struct vnf_flow_key *key,
			   uint64_t flow_id, void *label, size_t room)
{
	struct packet_tuple sorted;

	pipeline_sort_key(key, &sorted);
	return label_get(&pipeline->table, &sorted, flow_id, label, room);
}

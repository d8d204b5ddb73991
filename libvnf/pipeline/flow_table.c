// SPDX-License-Identifier: BSD-2-Clause
#include "pipeline/flow_table.h"

#include <errno.h>
#include <sys/mman.h>

#include <bpf/bpf.h>

#include "pipeline/map_access.h"

#define LABELS_BYTES (NEAR_SLOTS * sizeof(struct near_label))

static void *map(int fd, size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

int flow_table_map(struct flow_table *table, const struct flow_table_fds *fds)
{
	table->fds = *fds;
	table->max_flows = pipeline_map_entries(fds->far);
	table->near = map(fds->near, sizeof(*table->near));
	if (!table->near)
		return -errno;
	if (pipeline_map_entries(fds->near_labels) != NEAR_SLOTS)
		return 0;
	table->labels = map(fds->near_labels, LABELS_BYTES);
	return table->labels ? 0 : -errno;
}

void flow_table_unmap(struct flow_table *table)
{
	if (table->near)
		munmap(table->near, sizeof(*table->near));
	if (table->labels)
		munmap(table->labels, LABELS_BYTES);
}

static bool is_live(const struct near_bucket *bucket, uint64_t way)
{
	return near_byte(__atomic_load_n(&bucket->word, __ATOMIC_ACQUIRE), way) > NEAR_CLAIMED;
}

/* Fails unless the slot had one and the same flow throughout. */
static bool copy_slot(const struct near_table *near, uint64_t number, struct near_slot *copy)
{
	const struct near_bucket *bucket = &near->buckets[number / NEAR_WAYS];
	const struct near_slot *slot = &near->slots[number];
	uint64_t id = __atomic_load_n(&slot->flow.first_ns, __ATOMIC_ACQUIRE);

	if (!is_live(bucket, number % NEAR_WAYS))
		return false;
	*copy = *slot;
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return is_live(bucket, number % NEAR_WAYS) && NEAR_READ(slot->flow.first_ns) == id;
}

/* Gives the flow's slot, and a copy of it; or NULL. */
static struct near_slot *find_near(const struct flow_table *table, const struct near_place *place,
				   const struct packet_tuple *key, struct near_slot *copy)
{
	for (uint64_t way; (way = near_find(place, key)) != NEAR_NO_WAY;) {
		if (copy_slot(table->near, place->number * NEAR_WAYS + way, copy) &&
		    near_has_key(copy, key))
			return &place->slots[way];
	}
	return NULL;
}

static bool may_be_far(const struct near_place *place)
{
	return NEAR_READ(place->bucket->far_flows);
}

int flow_table_get(const struct flow_table *table, const struct packet_tuple *key,
		   struct pipeline_flow *flow)
{
	struct near_place place = near_place_of(table->near, key);
	struct near_slot copy;

	if (!find_near(table, &place, key, &copy))
		return may_be_far(&place) ? bpf_map_lookup_elem(table->fds.far, key, flow)
					  : -ENOENT;
	*flow = copy.flow;
	return 0;
}

/* This thread may sleep at any point, while another flow takes the slot. A mark would reach that.
 */
bool flow_table_swap_rule(const struct flow_table *table, const struct pipeline_command *command)
{
	struct near_place place = near_place_of(table->near, &command->key);
	struct near_slot copy, *slot = find_near(table, &place, &command->key, &copy);
	uint64_t old;

	if (!slot || (command->flow_id && command->flow_id != copy.flow.first_ns) ||
	    command->rule.mark_mask || copy.flow.rule.mark_mask || copy.flow.translated)
		return false;
	old = copy.flow.rule_words[1];
	copy.flow.rule.published = command->rule.published;
	return __sync_bool_compare_and_swap(&slot->flow.rule_words[1], old,
					    copy.flow.rule_words[1]);
}

static bool remove_near(const struct near_place *place, const struct packet_tuple *key,
			struct pipeline_flow *flow)
{
	while (near_find(place, key) != NEAR_NO_WAY) {
		uint64_t way = near_unlink(place, key);

		if (way != NEAR_NO_WAY) {
			*flow = place->slots[way].flow;
			near_release(place, way);
			return true;
		}
	}
	return false;
}

static int remove_far(const struct flow_table *table, const struct near_place *place,
		      const struct packet_tuple *key, struct pipeline_flow *flow)
{
	int err = may_be_far(place) ? bpf_map_lookup_and_delete_elem(table->fds.far, key, flow)
				    : -ENOENT;

	if (!err)
		__sync_fetch_and_sub(&place->bucket->far_flows, 1);
	return err;
}

int flow_table_remove(const struct flow_table *table, const struct packet_tuple *key,
		      struct pipeline_flow *flow)
{
	struct near_place place = near_place_of(table->near, key);
	int err = remove_near(&place, key, flow) ? 0 : remove_far(table, &place, key, flow);

	if (err)
		return err;
	__sync_fetch_and_sub(&table->near->flow_count, 1);
	label_forget(table, key);
	return 0;
}

int flow_table_walk(const struct flow_table *table, vnf_data_fn *fn, void *context)
{
	struct near_slot copy;

	for (uint64_t number = 0; number < NEAR_SLOTS; number++) {
		if (is_live(&table->near->buckets[number / NEAR_WAYS], number % NEAR_WAYS) &&
		    copy_slot(table->near, number, &copy))
			fn(context, &copy.key, &copy.flow);
	}
	return batch_walk(table->fds.far, sizeof(copy.key), sizeof(copy.flow), fn, context);
}

static bool add(const struct flow_table *table, const struct packet_tuple *key,
		const struct pipeline_flow *flow)
{
	struct near_place place = near_place_of(table->near, key);
	enum near_result result = NEAR_PRESENT;

	if (table->near->flow_count < table->max_flows)
		result = near_add(&place, key, flow);
	if (result == NEAR_PRESENT || (result == NEAR_NO_PLACE &&
				       bpf_map_update_elem(table->fds.far, key, flow, BPF_NOEXIST)))
		return false;
	place.bucket->far_flows += result == NEAR_NO_PLACE;
	table->near->flow_count++;
	return true;
}

struct move {
	const struct flow_table *to, *from;
};

static void copy_flow(void *context, const void *key, const void *value)
{
	const struct move *move = context;
	const struct pipeline_flow *flow = value;
	uint8_t label[VNF_PIPELINE_MAX_LABEL_BYTES];
	int bytes;

	if (!add(move->to, key, flow))
		return;
	bytes = label_get(move->from, key, flow->first_ns, label, sizeof(label));
	if (bytes > 0)
		label_set(move->to, key, flow->first_ns, label, bytes);
}

int flow_table_copy(const struct flow_table *to, const struct flow_table *from)
{
	return flow_table_walk(from, copy_flow, &(struct move){ to, from });
}

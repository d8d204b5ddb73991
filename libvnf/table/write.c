// SPDX-License-Identifier: BSD-2-Clause
/* The writer's half of the protocol in layout.h. Every store is a release, so none overtakes. */
#include "table/internal.h"

#include <errno.h>

#define STORE(pointer, value) __atomic_store_n(pointer, value, __ATOMIC_RELEASE)
#define NO_SLOT UINT64_MAX

/* The full buckets that a search for room may look into: all within two moves, and more. */
#define SEARCH_BUCKETS 512

/* A full bucket, reached by moving the entry in slot `way` of the bucket at step `parent`. */
struct step {
	uint32_t bucket;
	int16_t parent; /* -1 for the new key's own buckets */
	uint16_t way;
};

static void acquire(const struct vnf_table *table, uint64_t index)
{
	if (table->hook.acquire)
		table->hook.acquire(table->hook.context, index / TABLE_WAYS);
}

static void release(const struct vnf_table *table, uint64_t index)
{
	if (table->hook.release)
		table->hook.release(table->hook.context, index / TABLE_WAYS);
}

static void advance(const struct table_view *view, uint16_t tag, uint32_t by)
{
	uint32_t *version = table_version(view, tag);

	STORE(version, *version + by);
}

static void store_words(uint64_t *words, const void *bytes, size_t size)
{
	for (size_t i = 0; i < table_words(size); i++)
		STORE(&words[i], table_word(bytes, size, i));
}

static void store_entry(const struct table_shape *shape, uint64_t *slot, const void *key,
			const void *value)
{
	store_words(slot, key, shape->key_size);
	store_words(slot + table_words(shape->key_size), value, shape->value_size);
}

static void fill_slot(struct vnf_table *table, uint64_t index, uint16_t tag, const void *key,
		      const void *value)
{
	acquire(table, index);
	store_entry(&table->view.shape, table_slot(&table->view, index), key, value);
	STORE(&table->view.tags[index], tag);
	release(table, index);
}

static void empty_slot(struct vnf_table *table, uint64_t index)
{
	uint16_t tag = table->view.tags[index];

	acquire(table, index);
	STORE(&table->view.tags[index], 0);
	advance(&table->view, tag, 2);
	release(table, index);
}

static void move_entry(struct vnf_table *table, uint64_t from, uint64_t to)
{
	const uint64_t *slot = table_slot(&table->view, from);
	uint16_t tag = table->view.tags[from];

	fill_slot(table, to, tag, slot, slot + table_words(table->view.shape.key_size));
	advance(&table->view, tag, 2);
	empty_slot(table, from);
}

static void replace_value(struct vnf_table *table, uint64_t index, const void *key,
			  const void *value)
{
	const struct table_view *view = &table->view;
	uint64_t *words = table_slot(view, index) + table_words(view->shape.key_size);

	acquire(table, index);
	if (view->shape.value_size <= sizeof(*words)) {
		store_words(words, value, view->shape.value_size);
	} else {
		store_entry(&view->shape, view->spare, key, value);
		advance(view, view->tags[index], 1);
		store_words(words, value, view->shape.value_size);
		advance(view, view->tags[index], 1);
	}
	release(table, index);
}

static uint64_t find_key(const struct table_view *view, const struct table_probe *probe,
			 const void *key)
{
	const uint64_t *slot = table_find(view, probe, key);

	return slot ? (uint64_t)(slot - view->slots) / table_slot_words(&view->shape) : NO_SLOT;
}

static uint64_t find_empty(const struct table_view *view, uint64_t bucket)
{
	unsigned int empty = table_match_bucket(view, bucket, 0);

	return empty ? bucket * TABLE_WAYS + __builtin_ctz(empty) : NO_SLOT;
}

static uint64_t other_bucket(const struct table_view *view, uint64_t index)
{
	struct table_probe probe = table_probe_for(view, table_slot(view, index));

	return probe.bucket[probe.bucket[0] == index / TABLE_WAYS];
}

/* Moves the hole back along the path that ends at `step`, and returns where it arrives. */
static uint64_t shift_path(struct vnf_table *table, const struct step *steps, struct step step,
			   uint64_t hole)
{
	for (; step.parent >= 0; step = steps[step.parent]) {
		uint64_t from = (uint64_t)steps[step.parent].bucket * TABLE_WAYS + step.way;

		move_entry(table, from, hole);
		hole = from;
	}
	return hole;
}

/*
 * Empties a slot in one of two full buckets. Nothing moves until a whole path is known, so a
 * failure loses nothing; and breadth-first search finds a shortest path, which has no loop.
 */
static uint64_t make_room(struct vnf_table *table, const struct table_probe *probe)
{
	struct step steps[SEARCH_BUCKETS];
	int count = 0;

	for (int side = 0; side < 2; side++)
		steps[count++] = (struct step){ probe->bucket[side], -1, 0 };
	for (int at = 0; at < count; at++) {
		uint64_t first = (uint64_t)steps[at].bucket * TABLE_WAYS;

		for (int way = 0; way < TABLE_WAYS; way++) {
			struct step next = { other_bucket(&table->view, first + way), at, way };
			uint64_t hole = find_empty(&table->view, next.bucket);

			if (hole != NO_SLOT)
				return shift_path(table, steps, next, hole);
			if (count < SEARCH_BUCKETS)
				steps[count++] = next;
		}
	}
	return NO_SLOT;
}

/* The two thresholds lie apart, so that the readers' cache line is seldom written. */
static void set_count(struct vnf_table *table, uint64_t count)
{
	table_lookup_fn *lookup = table->lookup;

	if (count > table->capacity - table->capacity / 5)
		lookup = table->readers.crowded;
	else if (count < table->capacity - table->capacity / 4)
		lookup = table->readers.sparse;
	if (lookup != table->lookup)
		STORE(&table->lookup, lookup);
	STORE(&table->count, count);
}

static int add_entry(struct vnf_table *table, const struct table_probe *probe, const void *key,
		     const void *value)
{
	if (table->count == table->capacity)
		return -ENOSPC;

	uint64_t index = find_empty(&table->view, probe->bucket[0]);

	if (index == NO_SLOT)
		index = find_empty(&table->view, probe->bucket[1]);
	if (index == NO_SLOT)
		index = make_room(table, probe);
	if (index == NO_SLOT)
		return -ENOSPC;
	fill_slot(table, index, probe->tag, key, value);
	set_count(table, table->count + 1);
	return 0;
}

int vnf_table_insert(struct vnf_table *table, const void *key, const void *value)
{
	struct table_probe probe = table_probe_for(&table->view, key);

	if (find_key(&table->view, &probe, key) != NO_SLOT)
		return -EEXIST;
	return add_entry(table, &probe, key, value);
}

int vnf_table_update(struct vnf_table *table, const void *key, const void *value)
{
	struct table_probe probe = table_probe_for(&table->view, key);
	uint64_t index = find_key(&table->view, &probe, key);

	if (index == NO_SLOT)
		return -ENOENT;
	replace_value(table, index, key, value);
	return 0;
}

int vnf_table_put(struct vnf_table *table, const void *key, const void *value)
{
	struct table_probe probe = table_probe_for(&table->view, key);
	uint64_t index = find_key(&table->view, &probe, key);

	if (index == NO_SLOT)
		return add_entry(table, &probe, key, value);
	replace_value(table, index, key, value);
	return 0;
}

int vnf_table_delete(struct vnf_table *table, const void *key, void *value)
{
	const struct table_view *view = &table->view;
	struct table_probe probe = table_probe_for(view, key);
	uint64_t index = find_key(view, &probe, key);

	if (index == NO_SLOT)
		return -ENOENT;
	if (value)
		table_copy_out(value, table_slot(view, index) + table_words(view->shape.key_size),
			       view->shape.value_size);
	empty_slot(table, index);
	set_count(table, table->count - 1);
	return 0;
}

void vnf_table_clear(struct vnf_table *table)
{
	for (uint64_t index = 0; table->count; index++) {
		if (!table->view.tags[index])
			continue;
		empty_slot(table, index);
		set_count(table, table->count - 1);
	}
}

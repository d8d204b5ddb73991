// SPDX-License-Identifier: BSD-2-Clause
#include "model/reference.h"

#include "base/pages.h"
#include "model/cache.h"
#include "workload/random.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define WAYS 8
#define SEARCH_BUCKETS 1000 /* how far an insert looks for a free slot */
#define MOST_SEEDS 32
#define SEED_STEP 0x9e3779b97f4a7c15

struct bucket {
	uint16_t signatures[WAYS];
	uint32_t entries[WAYS]; /* plus one; 0 is a free slot */
} __attribute__((aligned(LINE_BYTES)));

struct reference {
	struct pages memory;
	struct bucket *buckets;
	uint8_t *keys;
	uint64_t seed;
	uint32_t bucket_mask;
	uint32_t capacity;
	uint32_t count;
	uint32_t key_bytes;
	uint32_t entry_bytes;
	uint32_t metadata_line;
	uint32_t bucket_line;
	uint32_t entry_line;
};

/* A bucket that an insert reached by displacing `slot` of the step `from`. */
struct step {
	uint32_t bucket;
	int16_t from;
	uint8_t slot;
};

static uint32_t entry_lines(const struct reference *table, uint32_t entries)
{
	return ((uint64_t)entries * table->entry_bytes + LINE_BYTES - 1) / LINE_BYTES;
}

struct reference *reference_new(uint32_t capacity, uint32_t key_bytes, uint32_t *next_line)
{
	struct reference *table = calloc(1, sizeof(*table));
	uint32_t buckets = 1;

	if (!table)
		return NULL;
	while (buckets * WAYS < capacity)
		buckets *= 2;
	if (pages_map(&table->memory,
		      buckets * sizeof(struct bucket) + (size_t)capacity * key_bytes, true)) {
		free(table);
		return NULL;
	}
	table->buckets = table->memory.base;
	table->keys = (uint8_t *)(table->buckets + buckets);
	table->bucket_mask = buckets - 1;
	table->capacity = capacity;
	table->key_bytes = key_bytes;
	table->entry_bytes = (sizeof(uint64_t) + key_bytes + 15) / 16 * 16;
	table->metadata_line = *next_line;
	table->bucket_line = table->metadata_line + 1;
	table->entry_line = table->bucket_line + buckets;
	*next_line = table->entry_line + entry_lines(table, capacity);
	return table;
}

void reference_free(struct reference *table)
{
	if (!table)
		return;
	pages_unmap(&table->memory);
	free(table);
}

uint32_t reference_capacity_for(uint32_t count)
{
	uint32_t capacity = WAYS;

	while (capacity * 0.9 < count)
		capacity *= 2;
	return capacity;
}

uint32_t reference_end_line(const struct reference *table)
{
	return table->entry_line + entry_lines(table, table->count);
}

static uint64_t reference_hash(const struct reference *table, const uint8_t *key)
{
	uint64_t hash = table->seed;

	for (uint32_t at = 0; at < table->key_bytes; at += sizeof(uint32_t)) {
		uint32_t word;

		memcpy(&word, key + at, sizeof(word));
		hash = random_mix(hash ^ word);
	}
	return hash;
}

static uint16_t signature_of(uint64_t hash)
{
	return hash >> 48;
}

static uint32_t other_bucket(const struct reference *table, uint32_t bucket, uint16_t signature)
{
	return (bucket ^ signature) & table->bucket_mask;
}

void reference_prefetch(const struct reference *table, const void *key)
{
	uint64_t hash = reference_hash(table, key);
	uint32_t first = hash & table->bucket_mask;

	__builtin_prefetch(&table->buckets[first]);
	__builtin_prefetch(&table->buckets[other_bucket(table, first, signature_of(hash))]);
}

static int free_slot(const struct bucket *bucket)
{
	for (int slot = 0; slot < WAYS; slot++)
		if (!bucket->entries[slot])
			return slot;
	return -1;
}

/* Moves each entry on the path that ends at `*step` one bucket on, and returns the slot freed. */
static int shift_path(struct reference *table, const struct step *steps, int *step, int slot)
{
	for (; steps[*step].from >= 0; *step = steps[*step].from) {
		const struct step *here = &steps[*step];
		struct bucket *from = &table->buckets[steps[here->from].bucket];
		struct bucket *to = &table->buckets[here->bucket];

		to->signatures[slot] = from->signatures[here->slot];
		to->entries[slot] = from->entries[here->slot];
		slot = here->slot;
	}
	return slot;
}

/* Searches breadth first, so the path found is a shortest one and visits no bucket twice. */
static struct bucket *make_room(struct reference *table, uint64_t hash, int *slot)
{
	struct step steps[SEARCH_BUCKETS];
	uint32_t first = hash & table->bucket_mask;
	int count = 0;

	steps[count++] = (struct step){ first, -1, 0 };
	steps[count++] = (struct step){ other_bucket(table, first, signature_of(hash)), -1, 0 };
	for (int step = 0; step < count; step++) {
		const struct bucket *bucket = &table->buckets[steps[step].bucket];

		*slot = free_slot(bucket);
		if (*slot >= 0) {
			*slot = shift_path(table, steps, &step, *slot);
			return &table->buckets[steps[step].bucket];
		}
		for (int way = 0; way < WAYS && count < SEARCH_BUCKETS; way++)
			steps[count++] = (struct step){ other_bucket(table, steps[step].bucket,
								     bucket->signatures[way]),
							step, way };
	}
	return NULL;
}

static bool place_entry(struct reference *table, uint32_t entry)
{
	uint64_t hash = reference_hash(table, &table->keys[(size_t)entry * table->key_bytes]);
	int slot;
	struct bucket *bucket = make_room(table, hash, &slot);

	if (!bucket)
		return false;
	bucket->signatures[slot] = signature_of(hash);
	bucket->entries[slot] = entry + 1;
	return true;
}

/* In a table of a few buckets, more keys than fit can fall on the same two. A new hash parts them.
 */
static bool rehash(struct reference *table, uint32_t entries)
{
	for (int attempt = 0; attempt < MOST_SEEDS; attempt++) {
		uint32_t placed = 0;

		table->seed += SEED_STEP;
		memset(table->buckets, 0, (table->bucket_mask + 1ull) * sizeof(struct bucket));
		while (placed < entries && place_entry(table, placed))
			placed++;
		if (placed == entries)
			return true;
	}
	return false;
}

int64_t reference_add(struct reference *table, const void *key)
{
	if (table->count == table->capacity)
		return -ENOSPC;
	memcpy(&table->keys[(size_t)table->count * table->key_bytes], key, table->key_bytes);
	if (!place_entry(table, table->count) && !rehash(table, table->count + 1))
		return -ENOSPC;
	return table->count++;
}

static int64_t search_bucket(const struct reference *table, const struct bucket *bucket,
			     uint16_t signature, const void *key, struct probe *probe)
{
	for (int slot = 0; slot < WAYS; slot++) {
		if (!bucket->entries[slot] || bucket->signatures[slot] != signature)
			continue;

		size_t entry = bucket->entries[slot] - 1;

		probe_read_entry(probe, table->entry_line, entry * table->entry_bytes,
				 sizeof(uint64_t) + table->key_bytes);
		if (!memcmp(&table->keys[entry * table->key_bytes], key, table->key_bytes))
			return entry;
	}
	return -ENOENT;
}

int64_t reference_find(const struct reference *table, const void *key, struct probe *probe)
{
	uint64_t hash = reference_hash(table, key);
	uint32_t first = hash & table->bucket_mask;
	uint32_t buckets[] = { first, other_bucket(table, first, signature_of(hash)) };
	int64_t entry = -ENOENT;

	*probe = (struct probe){
		.metadata = table->metadata_line,
		.buckets = { table->bucket_line + buckets[0], table->bucket_line + buckets[1] },
	};
	while (entry < 0 && probe->buckets_searched < 2)
		entry = search_bucket(table, &table->buckets[buckets[probe->buckets_searched++]],
				      signature_of(hash), key, probe);
	return entry;
}

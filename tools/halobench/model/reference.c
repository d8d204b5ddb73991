// SPDX-License-Identifier: BSD-2-Clause
#include "model/reference.h"

#include "require.h"
#include "workload/random.h"

#include <sys/mman.h>

#define WAYS 8
#define SEARCH_BUCKETS 1000 /* how far an insert looks for a free slot */
#define MOST_SEEDS 32
#define SEED_STEP 0x9e3779b97f4a7c15

struct bucket {
	uint16_t signatures[WAYS];
	uint32_t entries[WAYS]; /* plus one; 0 is a free slot */
} __attribute__((aligned(LINE_BYTES)));

struct reference {
	struct bucket *buckets; /* a mapping, which holds the keys too */
	size_t mapped_bytes;
	uint8_t *keys;
	uint64_t seed;
	int choices; /* buckets that a key may be in */
	uint32_t bucket_mask;
	uint32_t capacity;
	uint32_t count;
	uint32_t key_bytes;
	uint32_t entry_bytes;
	uint32_t metadata_line;
	uint32_t bucket_line;
	uint32_t entry_line;
};

/* Where a key may be. */
struct place {
	uint32_t buckets[2];
	uint16_t signature;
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
	struct reference *table = allocate(1, sizeof(*table));
	uint32_t buckets = 1;

	while (buckets * WAYS < capacity)
		buckets *= 2;
	table->mapped_bytes = buckets * sizeof(struct bucket) + (size_t)capacity * key_bytes;
	table->buckets = mmap(NULL, table->mapped_bytes, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	require(table->buckets == MAP_FAILED ? -ENOMEM : 0, "make a table");
	madvise(table->buckets, table->mapped_bytes, MADV_HUGEPAGE);
	table->keys = (uint8_t *)(table->buckets + buckets);
	table->choices = 2;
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

void reference_use_single_hash(struct reference *table)
{
	table->choices = 1;
}

void reference_free(struct reference *table)
{
	if (!table)
		return;
	munmap(table->buckets, table->mapped_bytes);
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

static uint32_t other_bucket(const struct reference *table, uint32_t bucket, uint16_t signature)
{
	return (table->choices == 1 ? bucket : bucket ^ signature) & table->bucket_mask;
}

static struct place place_of(const struct reference *table, const uint8_t *key)
{
	uint64_t hash = table->seed;

	for (uint32_t at = 0; at < table->key_bytes; at += sizeof(uint32_t)) {
		uint32_t word;

		memcpy(&word, key + at, sizeof(word));
		hash = random_mix(hash ^ word);
	}
	return (struct place){ { hash & table->bucket_mask, other_bucket(table, hash, hash >> 48) },
			       hash >> 48 };
}

void reference_prefetch(const struct reference *table, const void *key)
{
	struct place place = place_of(table, key);

	__builtin_prefetch(&table->buckets[place.buckets[0]]);
	__builtin_prefetch(&table->buckets[place.buckets[1]]);
}

static int free_slot(const struct bucket *bucket)
{
	for (int slot = 0; slot < WAYS; slot++)
		if (!bucket->entries[slot])
			return slot;
	return -1;
}

/* Searches breadth first, so the path found is a shortest one and visits no bucket twice. */
static bool place_entry(struct reference *table, uint32_t entry)
{
	struct place place = place_of(table, &table->keys[(size_t)entry * table->key_bytes]);
	struct step steps[SEARCH_BUCKETS];
	int count = 0, at = 0, slot;

	for (int side = 0; side < 2; side++)
		steps[count++] = (struct step){ place.buckets[side], -1, 0 };
	while ((slot = free_slot(&table->buckets[steps[at].bucket])) < 0) {
		const uint16_t *signatures = table->buckets[steps[at].bucket].signatures;

		for (int way = 0; way < WAYS && count < SEARCH_BUCKETS; way++)
			steps[count++] = (struct step){
				other_bucket(table, steps[at].bucket, signatures[way]), at, way
			};
		if (++at == count)
			return false;
	}

	struct bucket *to = &table->buckets[steps[at].bucket];

	/* Each entry on the path moves one bucket on. */
	for (; steps[at].from >= 0; at = steps[at].from) {
		struct bucket *from = &table->buckets[steps[steps[at].from].bucket];

		to->signatures[slot] = from->signatures[steps[at].slot];
		to->entries[slot] = from->entries[steps[at].slot];
		slot = steps[at].slot;
		to = from;
	}
	to->signatures[slot] = place.signature;
	to->entries[slot] = entry + 1;
	return true;
}

/* With few buckets, more keys than fit can fall on the same two. A new hash parts them. */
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

bool reference_try_add(struct reference *table, const void *key)
{
	if (table->count == table->capacity)
		return false;
	memcpy(&table->keys[(size_t)table->count * table->key_bytes], key, table->key_bytes);
	if (!place_entry(table, table->count))
		return false;
	table->count++;
	return true;
}

uint32_t reference_add(struct reference *table, const void *key)
{
	if (reference_try_add(table, key))
		return table->count - 1;
	if (table->count == table->capacity || !rehash(table, table->count + 1))
		require(-ENOSPC, "fill a table");
	return table->count++;
}

int64_t reference_find(const struct reference *table, const void *key, struct probe *probe)
{
	struct place place = place_of(table, key);

	*probe = (struct probe){
		.metadata = table->metadata_line,
		.buckets = { table->bucket_line + place.buckets[0],
			     table->bucket_line + place.buckets[1] },
	};
	for (int side = 0; side < table->choices; side++) {
		const struct bucket *bucket = &table->buckets[place.buckets[side]];

		probe->buckets_searched++;
		for (int slot = 0; slot < WAYS; slot++) {
			size_t entry = bucket->entries[slot] - 1;

			if (!bucket->entries[slot] || bucket->signatures[slot] != place.signature)
				continue;
			probe_read_entry(probe, table->entry_line, entry * table->entry_bytes,
					 sizeof(uint64_t) + table->key_bytes);
			if (!memcmp(&table->keys[entry * table->key_bytes], key, table->key_bytes))
				return entry;
		}
	}
	return -ENOENT;
}

// SPDX-License-Identifier: BSD-2-Clause
/* A table's life cycle, and the entry points that only read. */
#include "table/internal.h"

#include <errno.h>
#include <stdlib.h>

#include "base/options.h"

_Static_assert(TABLE_MAX_KEY_SIZE == VNF_TABLE_MAX_KEY_SIZE, "the public limit");
_Static_assert(TABLE_MAX_VALUE_SIZE == VNF_TABLE_MAX_VALUE_SIZE, "the public limit");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "words are read low byte first");

/*
 * Two choices of eight ways fill to over 99%, so stopping at 97% keeps inserts short and makes a
 * failure below the capacity vanishingly rare. The constant does the same for tiny tables.
 */
static uint64_t buckets_for(uint64_t capacity)
{
	return (capacity + capacity / 32) / TABLE_WAYS + 3;
}

static struct table_readers readers_for(const struct table_shape *shape, enum vnf_simd simd)
{
	switch (simd) {
#ifdef __x86_64__
	case VNF_SIMD_AVX512:
		return table_readers_avx512(shape);
	case VNF_SIMD_AVX2:
		return table_readers_avx2(shape);
#endif
	default:
		return table_readers_portable(shape);
	}
}

static enum table_fetch fetch_for(const struct table_shape *shape)
{
	if (table_memory_bytes(shape) <= TABLE_CACHED_BYTES)
		return TABLE_FETCH_NOTHING;
	return shape->buckets <= TABLE_CACHED_BUCKETS ? TABLE_FETCH_BOTH : TABLE_FETCH_FIRST;
}

static int table_init(struct vnf_table *table, const struct vnf_table_options *options)
{
	struct table_shape shape = {
		.multiplier = 0x9e3779b97f4a7c15,
		.buckets = buckets_for(options->capacity),
		.key_size = options->key_size,
		.value_size = options->value_size,
	};
	int simd = simd_resolve(options->simd);

	if (!options->capacity || options->capacity > VNF_TABLE_MAX_CAPACITY ||
	    !table_shape_valid(&shape))
		return -EINVAL;
	if (simd < 0 || options->flags & ~VNF_TABLE_NO_HUGE_PAGES)
		return -ENOTSUP;

	int err = seed_expand(options->seed, shape.seed, 2);

	if (err)
		return err;
	*table = (struct vnf_table){
		.readers = readers_for(&shape, simd),
		.capacity = options->capacity,
		.simd = simd,
		.fetch = fetch_for(&shape),
	};
	table->lookup = table->readers.sparse;
	err = pages_map(&table->memory, table_memory_bytes(&shape),
			!(options->flags & VNF_TABLE_NO_HUGE_PAGES));
	if (!err)
		table_view_init(&table->view, &shape, table->memory.base);
	return err;
}

int vnf_table_create(const struct vnf_table_options *options, struct vnf_table **table)
{
	struct vnf_table_options known;
	int err = sized_read(&known, sizeof(known), options,
			     SIZE_THROUGH(struct vnf_table_options, simd));

	*table = NULL;
	if (err)
		return err;

	struct vnf_table *fresh = aligned_alloc(_Alignof(struct vnf_table), sizeof(*fresh));

	err = fresh ? table_init(fresh, &known) : -ENOMEM;
	if (err)
		free(fresh);
	else
		*table = fresh;
	return err;
}

void vnf_table_destroy(struct vnf_table *table)
{
	if (!table)
		return;
	if (table->hook.destroy)
		table->hook.destroy(table->hook.context);
	pages_unmap(&table->memory);
	free(table);
}

int table_lookup_general(const struct vnf_table *table, const void *key, void *value)
{
	const struct table_shape *shape = &table->view.shape;
	struct table_probe probe = table_probe_of(shape, table_hash(shape, key, shape->key_size));
	enum table_result result;

	do
		result = table_read(&table->view, &probe, key, value);
	while (result == TABLE_RETRY);
	return result == TABLE_HIT ? 0 : -ENOENT;
}

int vnf_table_lookup(const struct vnf_table *table, const void *key, void *value)
{
	return TABLE_LOAD(&table->lookup)(table, key, value);
}

size_t vnf_table_lookup_bulk(const struct vnf_table *table, const void *const *keys, size_t count,
			     void *values, uint64_t *hits)
{
	size_t found = 0;

	for (size_t done = 0; done < count; done += 64) {
		size_t burst = count - done < 64 ? count - done : 64;
		char *out = values ? (char *)values + done * table->view.shape.value_size : NULL;
		uint64_t mask = table->readers.burst(table, keys + done, burst, out);

		found += __builtin_popcountll(mask);
		if (hits)
			hits[done / 64] = mask;
	}
	return found;
}

bool vnf_table_next(const struct vnf_table *table, uint64_t *cursor, void *key, void *value)
{
	const struct table_shape *shape = &table->view.shape;

	while (*cursor < shape->buckets * TABLE_WAYS) {
		uint64_t index = (*cursor)++;
		const uint64_t *slot = table_slot(&table->view, index);

		if (!table->view.tags[index])
			continue;
		if (key)
			table_copy_out(key, slot, shape->key_size);
		if (value)
			table_copy_out(value, slot + table_words(shape->key_size),
				       shape->value_size);
		return true;
	}
	return false;
}

uint64_t vnf_table_count(const struct vnf_table *table)
{
	return TABLE_LOAD(&table->count);
}

int vnf_table_get_info(const struct vnf_table *table, struct vnf_table_info *info)
{
	const struct vnf_table_info ours = {
		.capacity = table->capacity,
		.count = vnf_table_count(table),
		.slots = table->view.shape.buckets * TABLE_WAYS,
		.memory_bytes = sizeof(*table) + table->memory.bytes,
		.key_size = table->view.shape.key_size,
		.value_size = table->view.shape.value_size,
		.simd = table->simd,
		.pages = table->memory.kind,
	};

	return sized_write(info, &ours, sizeof(ours), SIZE_THROUGH(struct vnf_table_info, pages));
}

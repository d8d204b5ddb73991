/* SPDX-License-Identifier: BSD-2-Clause */
/* Abseil's flat_hash_map from keys of 16 or 40 bytes to 8-byte values, for C. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct flat_map;

/* As struct queries. A present key's value is its first 8 bytes. */
struct flat_map_run {
	const struct flat_map *map;
	const char *keys;
	size_t stride, count, burst;
	bool present;
};

/* With room for `capacity` entries, on transparent huge pages. */
struct flat_map *flat_map_create(size_t key_size, size_t capacity);
void flat_map_destroy(struct flat_map *map);
void flat_map_insert(struct flat_map *map, const void *key, uint64_t value);

/* Each is a measure_pass over a struct flat_map_run. The second prefetches each burst first. */
size_t flat_map_pass_single(const void *context);
size_t flat_map_pass_bulk(const void *context);

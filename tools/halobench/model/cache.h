/* SPDX-License-Identifier: BSD-2-Clause */
/* A set-associative cache with LRU replacement. It holds line numbers and no data. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LINE_BYTES 64

struct cache {
	uint32_t sets;
	uint32_t ways;
	uint32_t *lines; /* each set from most to least recently used; line 0 means empty */
};

/* A cache holds at least one set. Returns 0 or -ENOMEM. */
int cache_init(struct cache *cache, uint64_t lines, uint32_t ways);
void cache_release(struct cache *cache);
/* Both must have the same shape. */
void cache_copy(struct cache *to, const struct cache *from);

/* Returns whether `line` was present. It is present afterwards. */
bool cache_touch(struct cache *cache, uint32_t line);

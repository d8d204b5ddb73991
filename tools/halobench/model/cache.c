// SPDX-License-Identifier: BSD-2-Clause
#include "model/cache.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int cache_init(struct cache *cache, uint64_t lines, uint32_t ways)
{
	cache->ways = ways;
	cache->sets = lines > ways ? lines / ways : 1;
	cache->lines = calloc((size_t)cache->sets * ways, sizeof(*cache->lines));
	return cache->lines ? 0 : -ENOMEM;
}

void cache_release(struct cache *cache)
{
	free(cache->lines);
	cache->lines = NULL;
}

void cache_copy(struct cache *to, const struct cache *from)
{
	memcpy(to->lines, from->lines, (size_t)from->sets * from->ways * sizeof(*from->lines));
}

bool cache_touch(struct cache *cache, uint32_t line)
{
	uint32_t *set = &cache->lines[(size_t)(line % cache->sets) * cache->ways];
	uint32_t carried = line;

	for (uint32_t way = 0; way < cache->ways; way++) {
		uint32_t held = set[way];

		set[way] = carried;
		if (held == line)
			return true;
		carried = held;
	}
	return false;
}

// SPDX-License-Identifier: BSD-2-Clause
/* The map at its best: lookups inlined into the timed loop, a fast hash, and huge pages. */
#include <cstring>
#include <sys/mman.h>

#include <absl/container/flat_hash_map.h>

extern "C" {
#include "flat_map.h"

void *bench_map_huge(size_t bytes);
}

namespace
{

template <size_t Words> struct key {
	uint64_t words[Words];

	bool operator==(const key &other) const
	{
		return !memcmp(words, other.words, sizeof(words));
	}
};

/* One multiplication for every two words, which is less than absl::Hash takes. */
struct fold_hash {
	template <size_t Words> size_t operator()(const key<Words> &key) const
	{
		uint64_t hash = 0x9e3779b97f4a7c15;

#pragma GCC unroll 3
		for (size_t i = 0; i < Words; i += 2) {
			unsigned __int128 product = key.words[i] ^ 0xbf58476d1ce4e5b9;

			product *= i + 1 < Words ? key.words[i + 1] ^ hash : hash;
			hash = uint64_t(product) ^ uint64_t(product >> 64);
		}
		return hash;
	}
};

template <typename T> struct huge_allocator {
	using value_type = T;

	huge_allocator() = default;
	template <typename Other> huge_allocator(const huge_allocator<Other> &)
	{
	}

	T *allocate(size_t count)
	{
		return static_cast<T *>(bench_map_huge(count * sizeof(T)));
	}

	void deallocate(T *memory, size_t count)
	{
		munmap(memory, count * sizeof(T));
	}
};

template <size_t Words>
using map_of = absl::flat_hash_map<key<Words>, uint64_t, fold_hash, std::equal_to<key<Words>>,
				   huge_allocator<std::pair<const key<Words>, uint64_t>>>;

/* Unless it is flattened, GCC 12 takes prefetch() for a call with no effect, and drops it. */
template <size_t Words, bool Prefetch>
__attribute__((flatten)) size_t look_up(const map_of<Words> &map, const flat_map_run run)
{
	auto key_at = [&](size_t i) -> const key<Words> & {
		return *reinterpret_cast<const key<Words> *>(run.keys + i * run.stride);
	};
	size_t burst = Prefetch ? run.burst : run.count;
	uint64_t wrong = 0;

	for (size_t first = 0; first < run.count; first += burst) {
		for (size_t i = first; Prefetch && i < first + burst; i++)
			map.prefetch(key_at(i));
		for (size_t i = first; i < first + burst; i++) {
			auto found = map.find(key_at(i));

			if (found == map.end())
				wrong |= run.present;
			else
				wrong |= (found->second ^ key_at(i).words[0]) | !run.present;
		}
	}
	return !!wrong;
}

} // namespace

struct flat_map {
	bool is_short;
	map_of<2> short_keys;
	map_of<5> long_keys;
};

flat_map *flat_map_create(size_t key_size, size_t capacity)
{
	auto map = new flat_map{ key_size == sizeof(key<2>), {}, {} };

	if (map->is_short)
		map->short_keys.reserve(capacity);
	else
		map->long_keys.reserve(capacity);
	return map;
}

void flat_map_destroy(flat_map *map)
{
	delete map;
}

void flat_map_insert(flat_map *map, const void *bytes, uint64_t value)
{
	if (map->is_short)
		map->short_keys.emplace(*static_cast<const key<2> *>(bytes), value);
	else
		map->long_keys.emplace(*static_cast<const key<5> *>(bytes), value);
}

template <bool Prefetch> static size_t pass(const void *context)
{
	auto run = *static_cast<const flat_map_run *>(context);

	return run.map->is_short ? look_up<2, Prefetch>(run.map->short_keys, run)
				 : look_up<5, Prefetch>(run.map->long_keys, run);
}

size_t flat_map_pass_single(const void *context)
{
	return pass<false>(context);
}

size_t flat_map_pass_bulk(const void *context)
{
	return pass<true>(context);
}

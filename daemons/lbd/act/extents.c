// SPDX-License-Identifier: BSD-2-Clause
#include "act/extents.h"

#include "config/keys.h"

#include <sys/mman.h>

#define BUCKETS_MAX (CONFIG_FLOWS_MAX / TABLES_FLOWS_PER_BUCKET)

_Static_assert(2 * BUCKETS_MAX <= 1 << LB_EXTENT_SHIFT && BUCKETS_MAX / LB_EXTENT_UNIT < UINT16_MAX,
	       "ids and sizes have room for the largest extent");

static int map_extent(struct tables *tables, uint32_t extent, int fd)
{
	void *memory = mmap(NULL, lb_extent_size(tables->state, extent) * sizeof(struct lb_cell),
			    PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);

	if (memory == MAP_FAILED)
		return -errno;
	tables->extents[extent] = memory;
	return 0;
}

static void unmap_extent(struct tables *tables, uint32_t extent)
{
	if (tables->extents[extent])
		munmap(TAKE(tables->extents[extent]),
		       lb_extent_size(tables->state, extent) * sizeof(struct lb_cell));
}

int extents_adopt(struct tables *tables)
{
	for (uint32_t extent = 1, id; lb_has_extent(tables->state, extent); extent++) {
		CLEANUP(close)
		int fd = bpf_map_lookup_elem(tables->extents_fd, &extent, &id)
				 ?: bpf_map_get_fd_by_id(id);
		int result = fd < 0 ? fd : map_extent(tables, extent, fd);

		if (result < 0)
			return result;
	}
	return 0;
}

void extents_unmap(struct tables *tables)
{
	for (uint32_t extent = 1; extent < LB_EXTENTS; extent++)
		unmap_extent(tables, extent);
}

/* An extent counts from the last step on, so one that a killed lbd left half made is replaced. */
static int add_extent(struct tables *tables, uint32_t extent, uint32_t units)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE | BPF_F_INNER_MAP);
	CLEANUP(close)
	int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "lb_extent", sizeof(uint32_t),
				sizeof(struct lb_cell), units * LB_EXTENT_UNIT, &options);

	tables->state->extent_sizes[extent - 1] = units;

	int result = fd < 0 ? fd : map_extent(tables, extent, fd);

	result = result ?: bpf_map_update_elem(tables->extents_fd, &extent, &fd, BPF_ANY);
	if (result < 0)
		unmap_extent(tables, extent);
	else
		__atomic_store_n(&tables->state->extents_added, extent, __ATOMIC_RELEASE);
	return result;
}

int extents_grow(struct tables *tables, uint32_t max_flows, struct error *error)
{
	uint32_t present = tables_bucket_count(tables), extent = tables->state->extents_added + 1;
	uint32_t wanted = howmany(max_flows, TABLES_FLOWS_PER_BUCKET);

	if (wanted <= present)
		return 0;
	if (extent == LB_EXTENTS)
		return error_set(
			error, ENOSPC,
			"max_flows: the table has room for %u, and has grown %d times, which is the most: a larger one needs \"lbd detach\" before the start",
			tables_capacity(tables), LB_EXTENTS - 1);
	wanted = MIN(MAX(wanted, 2 * present), BUCKETS_MAX);

	int result = add_extent(tables, extent, howmany(wanted - present, LB_EXTENT_UNIT));

	return result < 0 ? error_errno(error, result, "max_flows: cannot make room for %u flows",
					max_flows)
			  : 0;
}

// SPDX-License-Identifier: BSD-2-Clause
#include "act/extents.h"

#include "config/keys.h"

#include <sys/mman.h>

#define BUCKETS_MAX (CONFIG_FLOWS_MAX / TABLES_FLOWS_PER_BUCKET)

_Static_assert(2 * BUCKETS_MAX <= 1 << LB_EXTENT_SHIFT && BUCKETS_MAX / LB_EXTENT_UNIT < UINT16_MAX,
	       "ids and sizes have room for the largest extent");

/* One of an extent's arrays, which a map of maps holds. */
struct part {
	int outer_fd;
	uint32_t extent, count, item_bytes;
	void **memory;
};

static struct part cells_of(struct tables *tables, uint32_t extent)
{
	return (struct part){ tables->extents_fd, extent, lb_extent_size(tables->state, extent),
			      sizeof(struct lb_cell), (void **)&tables->extents[extent] };
}

static struct part tallies_of(struct tables *tables, uint32_t extent)
{
	return (struct part){ tables->tallies_fd, extent,
			      lb_extent_size(tables->state, extent) * LB_WAYS,
			      sizeof(struct lb_tally), (void **)&tables->tallies[extent] };
}

static int map_part(struct part part, int fd)
{
	void *memory = mmap(NULL, (size_t)part.count * part.item_bytes, PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_POPULATE, fd, 0);

	if (memory == MAP_FAILED)
		return -errno;
	__atomic_store_n(part.memory, memory, __ATOMIC_RELEASE);
	return 0;
}

static void unmap_part(struct part part)
{
	if (*part.memory)
		munmap(TAKE(*part.memory), (size_t)part.count * part.item_bytes);
}

static int adopt_part(struct part part)
{
	uint32_t id;

	if (bpf_map_lookup_elem(part.outer_fd, &part.extent, &id) < 0)
		return errno == ENOENT ? 0 : -errno;

	CLEANUP(close) int fd = bpf_map_get_fd_by_id(id);

	return fd < 0 ? fd : map_part(part, fd);
}

static int add_part(struct part part)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE | BPF_F_INNER_MAP);
	CLEANUP(close)
	int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "lb_extent", sizeof(uint32_t), part.item_bytes,
				part.count, &options);
	int result = fd < 0 ? fd : map_part(part, fd);

	result = result ?: bpf_map_update_elem(part.outer_fd, &part.extent, &fd, BPF_ANY);
	if (result < 0)
		unmap_part(part);
	return result;
}

int extents_adopt(struct tables *tables)
{
	int result = 0;

	for (uint32_t extent = 0; !result && lb_has_extent(tables->state, extent); extent++)
		result = adopt_part(cells_of(tables, extent))
				 ?: adopt_part(tallies_of(tables, extent));
	return result;
}

void extents_unmap(struct tables *tables)
{
	for (uint32_t extent = 0; tables->state && extent < LB_EXTENTS; extent++) {
		unmap_part(cells_of(tables, extent));
		unmap_part(tallies_of(tables, extent));
	}
}

int extents_add_tallies(struct tables *tables, struct error *error)
{
	int result = 0;

	for (uint32_t extent = 0; !result && lb_has_extent(tables->state, extent); extent++)
		result = tables->tallies[extent] ? 0 : add_part(tallies_of(tables, extent));
	return result < 0 ? error_errno(error, result,
					"log: cannot make room to count the bytes of %u flows",
					tables_capacity(tables))
			  : 0;
}

/* An extent counts from the last step on, so one that a killed lbd left half made is replaced. */
static int add_extent(struct tables *tables, uint32_t extent, uint32_t units)
{
	tables->state->extent_sizes[extent - 1] = units;

	int result = add_part(cells_of(tables, extent));

	if (!result && tables->tallies[0])
		result = add_part(tallies_of(tables, extent));
	if (result < 0)
		unmap_part(cells_of(tables, extent));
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

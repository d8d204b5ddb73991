// SPDX-License-Identifier: BSD-2-Clause
#include "act/act.h"

#include "decide/node_usage.h"
#include "common/config/units.h"
#include "common/sysfs.h"

#include <numaif.h>
#include <sys/uio.h>

/* A guest waits for a page while it is copied, so few are on their way at a time. */
#define BATCH_PAGES 1024
#define BATCH_BYTES (4 << 20)
#define BYTES_PER_S (1 << 30)
/* The nodes' free memory is read again after this much. */
#define ALLOWANCE_BYTES (128 << 20)
#define PAGEMAP_PRESENT (1ULL << 63)

/* A mapping that has pages on other nodes. */
struct area {
	uintptr_t start, end;
	size_t page_bytes;
	bool shared;
};

struct mover {
	const struct host *host;
	const struct domain_info *info;
	const struct order *order;
	struct page_tally *tally;
	struct error *error;
	struct area *areas;
	size_t area_count;
	struct cpuset near_ids;
	int target_id;
	double allowance_bytes; /* that may still go to the target */
	struct load load;
	struct snapshot snapshot;

	/* The batch. */
	size_t count;
	void *pages[BATCH_PAGES];
	int nodes[BATCH_PAGES], targets[BATCH_PAGES];
};

static void mover_free(struct mover *mover)
{
	free(mover->areas);
	free(mover);
}
DEFINE_CLEANUP(struct mover *, mover_free)

static int find_areas(struct mover *mover, FILE *numa_maps)
{
	CLEANUP(free) char *line = NULL;
	size_t size = 0;

	while (getline(&line, &size, numa_maps) > 0) {
		double bytes[NODES_MAX] = { 0 };
		size_t page_bytes = pages_add_mapping(line, mover->host->topology,
						      mover->info->definition.huge_pages, bytes);

		if (nodes_sum(bytes, ~mover->order->placement.nodes) <= 0)
			continue;
		if (!array_append(&mover->areas, &mover->area_count, sizeof(struct area)))
			return -ENOMEM;
		mover->areas[mover->area_count - 1] =
			(struct area){ strtoull(line, NULL, 16), .page_bytes = page_bytes };
	}
	return 0;
}

/* "START-END rw-s ...". An area that has gone meanwhile stays empty. */
static void find_ends(struct mover *mover, FILE *maps)
{
	CLEANUP(free) char *line = NULL;
	size_t size = 0;

	while (getline(&line, &size, maps) > 0) {
		char *rest;
		uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);

		ARRAY_FOREACH(area, mover->areas, mover->area_count) {
			if (area->start != start)
				continue;
			area->end = end;
			area->shared = rest[strlen(" rwx")] == 's';
		}
	}
}

static int read_areas(struct mover *mover)
{
	pid_t pid = mover->info->pid;
	CLEANUP(fclose) FILE *numa_maps = sysfs_open("/proc/%d/numa_maps", pid);
	CLEANUP(fclose) FILE *maps = numa_maps ? sysfs_open("/proc/%d/maps", pid) : NULL;

	if (!maps)
		return error_errno(mover->error, errno, "cannot read the memory of process %d",
				   pid);
	if (find_areas(mover, numa_maps) < 0)
		return error_no_memory(mover->error);
	find_ends(mover, maps);
	return 0;
}

/* The node of the placement that has most room. Huge pages may be used to the last one. */
static void choose_target(struct mover *mover)
{
	const struct definition *definition = &mover->info->definition;
	double limit = definition->huge_pages ? 1 : mover->order->memory_limit, most = 0;

	load_sample(&mover->load, mover->host, &mover->snapshot);

	unsigned int pool =
		definition->huge_pages ? load_pool(&mover->load, definition->page_bytes) : 0;

	NODES_FOREACH(index, mover->order->placement.nodes) {
		const struct node_state *node = &mover->snapshot.nodes[index];
		double room = limit * node->capacity_bytes[pool] - node->used_bytes[pool];

		if (room > most) {
			most = room;
			mover->target_id = node->id;
		}
	}
	mover->allowance_bytes = MIN(most, MAX(ALLOWANCE_BYTES, definition->page_bytes));
}

static int locate(struct mover *mover)
{
	if (move_pages(mover->info->pid, mover->count, mover->pages, NULL, mover->nodes, 0) < 0)
		return error_errno(mover->error, errno, "cannot ask where its pages are");
	return 0;
}

/*
 * Linux 6.1 hides from move_pages() each page that NUMA balancing has marked for a hinting fault,
 * which in time is every idle one. Reading a byte clears the mark. Only pages that are present are
 * read, so that none is allocated or swapped in. Returns whether there were any.
 */
static bool reveal(struct mover *mover, size_t page_bytes)
{
	CLEANUP(fclose) FILE *pagemap = NULL;
	uint64_t entries[BATCH_PAGES] = { 0 };
	struct iovec hidden[BATCH_PAGES];
	char discarded[BATCH_PAGES];
	size_t count = 0;

	for (size_t i = 0; i < mover->count; i++) {
		if (mover->nodes[i] >= 0)
			continue;
		if (!pagemap) {
			pagemap = sysfs_open("/proc/%d/pagemap", mover->info->pid);
			if (!pagemap ||
			    pread(fileno(pagemap), entries, mover->count * sizeof(*entries),
				  (uintptr_t)mover->pages[0] / page_bytes * sizeof(*entries)) < 0)
				return false;
		}
		if (entries[i] & PAGEMAP_PRESENT)
			hidden[count++] = (struct iovec){ mover->pages[i], 1 };
	}
	return count && process_vm_readv(mover->info->pid, &(struct iovec){ discarded, count }, 1,
					 hidden, count, 0) > 0;
}

static void keep_far_pages(struct mover *mover)
{
	size_t kept = 0;

	for (size_t i = 0; i < mover->count; i++) {
		if (mover->nodes[i] >= 0 && !cpuset_has(&mover->near_ids, mover->nodes[i]))
			mover->pages[kept++] = mover->pages[i];
	}
	mover->count = kept;
}

/*
 * Helpers such as virtiofsd map a shared area too. In a private one, a page that others map has
 * been merged with another guest's, and is not ours to move.
 */
static int move_far_pages(struct mover *mover, const struct area *area)
{
	int flags = area->shared ? MPOL_MF_MOVE_ALL : MPOL_MF_MOVE;

	for (size_t i = 0; i < mover->count; i++)
		mover->targets[i] = mover->target_id;
	/* The kernel may give up on the rest of a batch at a page that is busy. */
	for (size_t before = SIZE_MAX; mover->count && mover->count < before;) {
		before = mover->count;
		if (move_pages(mover->info->pid, mover->count, mover->pages, mover->targets,
			       mover->nodes, flags) < 0) {
			if (errno != ENOMEM)
				return error_errno(mover->error, errno, "cannot move its pages");
			mover->tally->cut_short = "; the kernel finds no room for more";
		}
		if (locate(mover) < 0)
			return -EIO;
		keep_far_pages(mover);

		double bytes = (double)(before - mover->count) * area->page_bytes;

		mover->tally->moved_bytes += bytes;
		mover->allowance_bytes -= bytes;
	}
	mover->tally->stuck_bytes += (double)mover->count * area->page_bytes;
	return 0;
}

static int move_batch(struct mover *mover, const struct area *area, uintptr_t *at)
{
	uintptr_t end = MIN(*at + BATCH_BYTES, area->end);

	for (mover->count = 0; *at < end && mover->count < BATCH_PAGES; *at += area->page_bytes)
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process */
		mover->pages[mover->count++] = (void *)*at;
	if (locate(mover) < 0 || (!mover->info->definition.huge_pages &&
				  reveal(mover, area->page_bytes) && locate(mover) < 0))
		return -EIO;
	keep_far_pages(mover);

	double bytes = (double)mover->count * area->page_bytes;

	if (bytes > mover->allowance_bytes)
		choose_target(mover);
	if (bytes <= mover->allowance_bytes)
		return move_far_pages(mover, area);
	mover->tally->cut_short = "; there is no room for more";
	return 0;
}

/* Works for half of the time at most, and no faster than BYTES_PER_S. */
static void rest(uint64_t worked_ns, double moved_bytes)
{
	double due_ns = moved_bytes / BYTES_PER_S * NS_PER_S;

	usleep(MIN(MAX(due_ns - worked_ns, worked_ns), NS_PER_S) / 1000);
}

static int move_area(struct mover *mover, const struct area *area)
{
	struct page_tally *tally = mover->tally;

	for (uintptr_t at = area->start; at < area->end && !tally->cut_short;) {
		uint64_t start_ns = units_now_ns();
		double before = tally->moved_bytes;

		if (move_batch(mover, area, &at) < 0)
			return -EOPNOTSUPP;
		rest(units_now_ns() - start_ns, tally->moved_bytes - before);
		if (*mover->order->cancel)
			tally->cut_short = "; the move was called off";
	}
	return 0;
}

int page_move(const struct host *host, const struct domain_info *info, const struct order *order,
	      struct page_tally *tally, struct error *error)
{
	CLEANUP(mover_free) struct mover *mover = error_calloc(sizeof(*mover), error);

	if (!mover)
		return -ENOMEM;
	mover->host = host;
	mover->info = info;
	mover->order = order;
	mover->tally = tally;
	mover->error = error;
	mover->near_ids = host_ids(host, order->placement.nodes);
	/* Under the default policy, a hinting fault of ours would fetch the page to this thread. */
	set_mempolicy(MPOL_LOCAL, NULL, 0);

	int result = read_areas(mover);

	for (size_t i = 0; result == 0 && i < mover->area_count; i++)
		result = move_area(mover, &mover->areas[i]);
	if (result == 0 && !tally->moved_bytes && tally->stuck_bytes && !tally->cut_short)
		return error_set(error, EOPNOTSUPP,
				 "the kernel moves none of its pages: they are shared or locked");
	return result;
}

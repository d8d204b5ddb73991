// SPDX-License-Identifier: BSD-2-Clause
#include "base/pages.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE_SHIFT 21
#define HUGE_PAGE_BYTES ((size_t)1 << HUGE_PAGE_SHIFT)

static size_t round_up(size_t value, size_t unit)
{
	return (value + unit - 1) / unit * unit;
}

static char *map(size_t bytes, int flags)
{
	void *base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags,
			  -1, 0);

	return base == MAP_FAILED ? NULL : base;
}

/* The kernel gives transparent huge pages only to aligned ranges. */
static char *map_aligned(size_t bytes)
{
	char *raw = map(bytes + HUGE_PAGE_BYTES, 0);

	if (!raw)
		return NULL;

	size_t lead = round_up((uintptr_t)raw, HUGE_PAGE_BYTES) - (uintptr_t)raw;

	if (lead)
		munmap(raw, lead);
	munmap(raw + lead + bytes, HUGE_PAGE_BYTES - lead);
	return raw + lead;
}

static void map_huge(struct pages *pages, bool whole)
{
	if (whole)
		pages->base = map(pages->bytes, MAP_HUGETLB | HUGE_PAGE_SHIFT << MAP_HUGE_SHIFT);
	if (pages->base) {
		pages->kind = VNF_PAGES_HUGETLB;
		return;
	}
	pages->base = map_aligned(pages->bytes);
	if (pages->base && !madvise(pages->base, pages->bytes, MADV_HUGEPAGE))
		pages->kind = VNF_PAGES_TRANSPARENT;
}

int pages_map(struct pages *pages, size_t bytes, bool want_huge)
{
	size_t rounded = round_up(bytes, HUGE_PAGE_BYTES);
	bool whole = want_huge && rounded - bytes <= bytes / 6;

	*pages = (struct pages){ .bytes = whole ? rounded : round_up(bytes, getpagesize()) };
	if (want_huge && pages->bytes >= HUGE_PAGE_BYTES)
		map_huge(pages, whole);
	else
		pages->base = map(pages->bytes, 0);
	if (!pages->base)
		return -ENOMEM;
	/* Many kernels give huge pages unasked. This fails only on those that have none. */
	if (!want_huge)
		madvise(pages->base, pages->bytes, MADV_NOHUGEPAGE);
	return 0;
}

void pages_unmap(struct pages *pages)
{
	if (pages->base)
		munmap(pages->base, pages->bytes);
	*pages = (struct pages){ 0 };
}

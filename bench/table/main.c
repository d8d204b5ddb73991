// SPDX-License-Identifier: BSD-2-Clause
/* versus_dpdk [--quick] [SECTION...] */
#include <err.h>
#include <string.h>
#include <sys/mman.h>

#include "bench.h"

#define HUGE_PAGE_BYTES ((size_t)2 << 20)

static struct {
	const char *name;
	void (*run)(struct bench *bench);
	bool chosen;
} sections[] = {
	{ "hash16", .run = bench_hash16 },
	{ "hash16_large", .run = bench_hash16_large },
	{ "hash40", .run = bench_hash40 },
	{ "floor", .run = bench_floor },
};

void bench_check(const struct bench *bench, bool failed)
{
	if (failed)
		errx(EXIT_FAILURE, "%s", bench->error.text);
}

void *bench_map_huge(size_t bytes)
{
	char *raw = mmap(NULL, bytes + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (raw == MAP_FAILED || madvise(raw, bytes + HUGE_PAGE_BYTES, MADV_HUGEPAGE))
		err(EXIT_FAILURE, "cannot map %zu bytes of transparent huge pages", bytes);
	return raw + -(uintptr_t)raw % HUGE_PAGE_BYTES;
}

static bool choose_section(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		if (!strcmp(name, sections[i].name))
			return sections[i].chosen = true;
	return false;
}

int main(int argc, char **argv)
{
	struct bench bench = { 0 };
	bool all = true;

	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "--quick"))
			bench.quick = true;
		else if (choose_section(argv[i]))
			all = false;
		else
			errx(2, "usage: [--quick] [hash16|hash16_large|hash40|floor]...");
	}
	bench.rounds = bench.quick ? 1 : 7;
	setlinebuf(stdout);
	dpdk_start(&bench);
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		if (all || sections[i].chosen)
			sections[i].run(&bench);
	return EXIT_SUCCESS;
}

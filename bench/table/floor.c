// SPDX-License-Identifier: BSD-2-Clause
/* The least that a cache line costs: random reads that overlap as far as the machine allows. */
#include "bench.h"
#include "workload/random.h"

#define LINE_WORDS 8
#define AHEAD 64

struct reads {
	const uint64_t *memory; /* each line starts with its number */
	uint32_t *lines;
	size_t count;
};

static size_t read_lines(const void *context)
{
	const struct reads reads = *(const struct reads *)context;
	uint64_t wrong = 0;

	for (size_t i = 0; i < reads.count; i++) {
		__builtin_prefetch(&reads.memory[(size_t)reads.lines[i + AHEAD] * LINE_WORDS]);
		wrong |= reads.memory[(size_t)reads.lines[i] * LINE_WORDS] ^ reads.lines[i];
	}
	return !!wrong;
}

void bench_floor(struct bench *bench)
{
	static const unsigned int mebibytes[] = { 2, 28, 224 }; /* as the three largest tables */
	size_t sizes = bench->quick ? 1 : ARRAY_SIZE(mebibytes), lines = mebibytes[sizes - 1] << 14;
	uint64_t *memory = bench_map_huge(lines * LINE_WORDS * sizeof(*memory)), random = 1;
	struct reads reads = { memory, .count = 1 << 21 };

	reads.lines = bench_map_huge((reads.count + AHEAD) * sizeof(*reads.lines));
	for (size_t line = 0; line < lines; line++)
		memory[line * LINE_WORDS] = line;
	puts("\n| memory | a line |\n|--:|--:|");
	for (size_t s = 0; s < sizes; s++) {
		struct contender time = { "a read", read_lines, &reads, .operations = reads.count };

		for (size_t i = 0; i < reads.count; i++)
			reads.lines[i] = random_below(&random, mebibytes[s] << 14);
		bench_check(bench, measure(&time, 1, bench->rounds, &bench->error));
		printf("| %u MiB | %.2f |\n", mebibytes[s], time.ns);
	}
}

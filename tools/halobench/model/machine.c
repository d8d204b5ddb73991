// SPDX-License-Identifier: BSD-2-Clause
#include "model/machine.h"

#include "require.h"
#include "workload/random.h"

#define LINES_PER_KIB (1024.0 / LINE_BYTES)

struct cache cache_new(uint64_t lines, uint32_t ways)
{
	uint32_t sets = MAX(lines / ways, 1);

	return (struct cache){ sets, ways, allocate((size_t)sets * ways, sizeof(uint32_t)) };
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

struct machine *machine_new(const struct params *p, unsigned int cores)
{
	struct machine *machine = allocate(1, sizeof(*machine));

	machine->params = p;
	machine->llc = cache_new(p->llc_kib * LINES_PER_KIB, p->llc_ways);
	machine->slices = allocate(p->slices, sizeof(*machine->slices));
	machine->channels = allocate(p->dram_channels, sizeof(*machine->channels));
	for (unsigned int i = 0; i < cores; i++) {
		machine->cores[i].l1 = cache_new(p->l1_kib * LINES_PER_KIB, p->l1_ways);
		machine->cores[i].l2 = cache_new(p->l2_kib * LINES_PER_KIB, p->l2_ways);
	}
	for (unsigned int i = 0; i < p->slices; i++)
		machine->slices[i].metadata = cache_new(p->metadata_tables, p->metadata_tables);
	return machine;
}

void machine_free(struct machine *machine)
{
	for (unsigned int i = 0; i < PARAMS_MAX_CORES; i++) {
		free(machine->cores[i].l1.lines);
		free(machine->cores[i].l2.lines);
	}
	for (unsigned int i = 0; i < machine->params->slices; i++)
		free(machine->slices[i].metadata.lines);
	free(machine->llc.lines);
	free(machine->slices);
	free(machine->channels);
	free(machine);
}

struct slice *machine_slice(const struct machine *machine, uint32_t line)
{
	return &machine->slices[random_at(machine->params->slice_seed, line,
					  machine->params->slices)];
}

double calendar_book(struct calendar *calendar, double now, double period)
{
	uint64_t turn = now / period;

	/* Turns are stored plus one, so that a zeroed calendar is empty. */
	while (calendar->booked[turn % CALENDAR_TURNS] == turn + 1)
		turn++;
	calendar->booked[turn % CALENDAR_TURNS] = turn + 1;
	return fmax(now, turn * period);
}

double *earliest_slot(double *free_at, unsigned int count)
{
	double *earliest = free_at;

	for (unsigned int i = 1; i < count; i++)
		if (free_at[i] < *earliest)
			earliest = &free_at[i];
	return earliest;
}

static double machine_shared_read(struct machine *machine, uint32_t line, enum level level,
				  double now, double llc_cycles, double dram_cycles)
{
	const struct params *p = machine->params;

	machine->llc_reads++;
	now = calendar_book(&machine_slice(machine, line)->port, now, p->slice_turn_cycles);
	if (level == LEVEL_ANY ? cache_touch(&machine->llc, line) : level == LEVEL_LLC)
		return now + llc_cycles;

	struct calendar *channel = &machine->channels[random_at(1, line, p->dram_channels)];

	machine->dram_reads++;
	return calendar_book(channel, now, p->dram_turn_cycles) + dram_cycles;
}

double machine_core_read(struct machine *machine, struct core *core, uint32_t line,
			 enum level level, double now)
{
	const struct params *p = machine->params;

	if (level == LEVEL_ANY && cache_touch(&core->l1, line))
		return now + p->l1_cycles;
	if (level == LEVEL_ANY && cache_touch(&core->l2, line))
		return now + p->l2_cycles;
	return machine_shared_read(machine, line, level, now, p->llc_cycles, p->dram_cycles);
}

double machine_engine_read(struct machine *machine, uint32_t line, enum level level, double now)
{
	const struct params *p = machine->params;

	return machine_shared_read(machine, line, level, now, p->halo_llc_cycles,
				   p->halo_dram_cycles);
}

// SPDX-License-Identifier: BSD-2-Clause
#include "model/machine.h"

#include "workload/random.h"

#include <math.h>
#include <stdlib.h>

#define LINES_PER_KIB (1024.0 / LINE_BYTES)

static bool machine_init_caches(struct machine *machine)
{
	const struct params *p = machine->params;

	if (cache_init(&machine->llc, p->llc_kib * LINES_PER_KIB, p->llc_ways))
		return false;
	for (unsigned int i = 0; i < machine->core_count; i++)
		if (cache_init(&machine->cores[i].l1, p->l1_kib * LINES_PER_KIB, p->l1_ways) ||
		    cache_init(&machine->cores[i].l2, p->l2_kib * LINES_PER_KIB, p->l2_ways))
			return false;
	for (unsigned int i = 0; i < p->slices; i++)
		if (cache_init(&machine->slices[i].metadata, p->metadata_tables,
			       p->metadata_tables))
			return false;
	return true;
}

struct machine *machine_new(const struct params *params, unsigned int cores)
{
	struct machine *machine = calloc(1, sizeof(*machine));

	if (!machine)
		return NULL;
	machine->params = params;
	machine->core_count = cores;
	machine->cores = calloc(cores, sizeof(*machine->cores));
	machine->slices = calloc(params->slices, sizeof(*machine->slices));
	machine->channels = calloc(params->dram_channels, sizeof(*machine->channels));
	if (machine->cores && machine->slices && machine->channels && machine_init_caches(machine))
		return machine;
	machine_free(machine);
	return NULL;
}

void machine_free(struct machine *machine)
{
	if (!machine)
		return;
	for (unsigned int i = 0; machine->cores && i < machine->core_count; i++) {
		cache_release(&machine->cores[i].l1);
		cache_release(&machine->cores[i].l2);
	}
	for (unsigned int i = 0; machine->slices && i < machine->params->slices; i++)
		cache_release(&machine->slices[i].metadata);
	cache_release(&machine->llc);
	free(machine->cores);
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

	now = calendar_book(&machine_slice(machine, line)->port, now, p->slice_turn_cycles);
	if (level == LEVEL_ANY ? cache_touch(&machine->llc, line) : level == LEVEL_LLC)
		return now + llc_cycles;

	struct calendar *channel = &machine->channels[random_at(1, line, p->dram_channels)];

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

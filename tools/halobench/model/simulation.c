// SPDX-License-Identifier: BSD-2-Clause
#include "model/simulation.h"

#include "require.h"
#include "workload/random.h"

/* A run with hundreds of tuples stops at this many lookups for each packet that it asked for. */
#define LOOKUPS_PER_PACKET 20
/* The co-runner's loads for each packet that the parameters ask for. */
#define CORUNNER_LOADS 20

/* Leaves a cache as filling the tables would. Returns whether they fit. */
static bool fill_cache(struct cache *cache, const struct workload *workload)
{
	uint64_t room = (uint64_t)cache->sets * cache->ways;
	uint64_t lines = workload->end_line - FIRST_TABLE_LINE;

	for (uint64_t left = MIN(lines, room); left; left--)
		cache_touch(cache, workload->end_line - left);
	return lines <= room;
}

/* Where the tables do not fit, a long run of lookups decides which lines stay. */
static void warm_llc(struct simulation *simulation)
{
	const struct workload *workload = simulation->workload;
	struct cache *llc = &simulation->warm_llc;
	uint64_t llc_lines = (uint64_t)llc->sets * llc->ways;
	struct packet *packet = simulation->packets;

	if (fill_cache(llc, workload))
		return;
	for (; simulation->first_packet * workload->tables < llc_lines;
	     simulation->first_packet++) {
		workload->trace(workload->context, simulation->first_packet, packet);
		for (unsigned int table = 0; table < workload->tables; table++) {
			const struct probe *probe = &packet->probes[table];

			for (unsigned int i = 0; i < probe->buckets_searched; i++)
				cache_touch(llc, probe->buckets[i]);
			for (unsigned int i = 0; i < probe->entry_count; i++)
				cache_touch(llc, probe->entries[i]);
		}
	}
}

struct simulation *simulation_new(const struct params *params, const struct workload *workload)
{
	struct simulation *simulation = allocate(1, sizeof(*simulation));

	simulation->params = params;
	simulation->workload = workload;
	simulation->warm_llc = cache_new(params->llc_kib * 1024 / LINE_BYTES, params->llc_ways);
	simulation->cores = 1;
	for (size_t i = 0; i < PARAMS_MAX_BATCH; i++)
		simulation->packets[i].probes = allocate(workload->tables, sizeof(struct probe));
	warm_llc(simulation);
	return simulation;
}

void simulation_free(struct simulation *simulation)
{
	for (size_t i = 0; i < PARAMS_MAX_BATCH; i++)
		free(simulation->packets[i].probes);
	free(simulation->warm_llc.lines);
	free(simulation);
}

static struct machine *simulation_boot(const struct simulation *simulation)
{
	struct machine *machine = machine_new(simulation->params, simulation->cores);
	const struct cache *warm = &simulation->warm_llc;

	memcpy(machine->llc.lines, warm->lines, sizeof(*warm->lines) * warm->sets * warm->ways);
	for (unsigned int i = 0; i < simulation->cores; i++)
		fill_cache(&machine->cores[i].l2, simulation->workload);
	machine->forced = simulation->forced;
	return machine;
}

static void classify_batch(struct simulation *simulation, struct thread *thread, enum method method,
			   uint64_t *next)
{
	const struct workload *workload = simulation->workload;
	bool reads_tables = method != METHOD_TCAM && method != METHOD_SRAM_TCAM;

	for (unsigned int i = 0; i < method_batch(simulation->params, method); i++, ++*next)
		if (reads_tables)
			workload->trace(workload->context, *next, &simulation->packets[i]);
	thread_classify(thread, method, workload, simulation->packets);
}

/* Gives each batch to the core that is furthest behind. Returns how many packets that made. */
static uint64_t classify_packets(struct simulation *simulation, struct thread *threads,
				 enum method method, double packets, uint64_t *next)
{
	uint64_t first = *next;

	while (*next - first < packets) {
		struct thread *behind = threads;

		for (unsigned int i = 1; i < simulation->cores; i++)
			if (threads[i].now < behind->now)
				behind = &threads[i];
		classify_batch(simulation, behind, method, next);
	}
	return *next - first;
}

static double mean_clock(const struct thread *threads, unsigned int count)
{
	double sum = 0;

	for (unsigned int i = 0; i < count; i++)
		sum += threads[i].now;
	return sum / count;
}

struct outcome simulation_run(struct simulation *simulation, enum method method)
{
	const struct params *p = simulation->params;
	const struct workload *workload = simulation->workload;
	double scale = fmin(1, (double)LOOKUPS_PER_PACKET / workload->tables);
	CLEANUP(machine_free) struct machine *machine = simulation_boot(simulation);
	struct thread threads[PARAMS_MAX_CORES] = { 0 };
	uint64_t next = simulation->first_packet;

	for (unsigned int i = 0; i < simulation->cores; i++)
		threads[i] = (struct thread){ .machine = machine, .core = &machine->cores[i] };
	classify_packets(simulation, threads, method, p->warmup_packets * scale * simulation->cores,
			 &next);
	threads->spent = (struct spent){ 0 };
	machine->llc_reads = machine->dram_reads = 0;

	double start = mean_clock(threads, simulation->cores);
	double packets =
		classify_packets(simulation, threads, method,
				 fmax(p->measured_packets * scale, workload->packets), &next);
	double share = packets / simulation->cores;

	return (struct outcome){
		.cycles = (mean_clock(threads, simulation->cores) - start) / packets,
		.spent = { threads->spent.compute / share, threads->spent.data / share,
			   threads->spent.locking / share, threads->spent.dispatch / share },
		.llc_reads = machine->llc_reads / packets,
		.dram_reads = machine->dram_reads / packets,
	};
}

static uint32_t corunner_line(const struct simulation *simulation, uint64_t load, double cold_kib)
{
	const struct params *p = simulation->params;
	uint32_t base = simulation->workload->end_line;
	uint32_t hot = p->corunner_hot_kib * 1024 / LINE_BYTES;

	if (random_at(2, load, 1000000) >= p->corunner_cold_percent * 10000)
		return base + random_at(3, load, hot);
	return base + hot + random_at(3, load, cold_kib * 1024 / LINE_BYTES);
}

struct corunner_outcome simulation_corun(struct simulation *simulation, const enum method *method,
					 double cold_kib)
{
	const struct params *p = simulation->params;
	CLEANUP(machine_free) struct machine *machine = simulation_boot(simulation);
	struct thread vswitch = { .machine = machine, .core = machine->cores };
	struct thread function = { .machine = machine, .core = machine->cores };
	struct thread warmed = function;
	uint64_t warmup = p->warmup_packets * CORUNNER_LOADS;
	uint64_t loads = p->measured_packets * CORUNNER_LOADS;
	uint64_t cold_lines = (p->corunner_hot_kib + cold_kib) * 1024 / LINE_BYTES;
	uint64_t next = simulation->first_packet;
	uint64_t misses = 0;

	vswitch.sibling = &function;
	function.sibling = &vswitch;
	for (uint64_t line = 0; line < cold_lines; line++) {
		cache_touch(&machine->llc, simulation->workload->end_line + line);
		cache_touch(&machine->cores->l2, simulation->workload->end_line + line);
	}
	for (uint64_t load = 0; load < warmup + loads; load++) {
		if (load == warmup) {
			warmed = function;
			misses = 0;
		}
		while (method && vswitch.now < function.now)
			classify_batch(simulation, &vswitch, *method, &next);
		thread_execute(&function, 100 / p->corunner_load_percent);
		misses += thread_load(&function, corunner_line(simulation, load, cold_kib),
				      LEVEL_ANY, p->corunner_overlap);
	}
	return (struct corunner_outcome){
		(function.now - warmed.now) / (function.instructions - warmed.instructions),
		(double)misses / loads,
	};
}

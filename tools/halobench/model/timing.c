// SPDX-License-Identifier: BSD-2-Clause
#include "model/timing.h"

void thread_execute(struct thread *thread, double instructions)
{
	const struct params *p = thread->machine->params;
	const struct thread *sibling = thread->sibling;
	double cycles = instructions / p->ipc;

	if (sibling && sibling->now > 0) {
		/* The sibling wants this share of the slots, and round robin gives it half. */
		double wanted = fmin(1, sibling->instructions / sibling->now / p->issue_width);

		cycles /= 1 - wanted / 2;
	}
	thread->instructions += instructions;
	thread->now += cycles;
	thread->spent.compute += cycles;
}

bool thread_load(struct thread *thread, uint32_t line, enum level level, double overlap)
{
	double hit = thread->now + thread->machine->params->l1_cycles;
	double arrival = machine_core_read(thread->machine, thread->core, line, level, thread->now);
	double stall = fmax(0, arrival - hit) / overlap;

	thread->now += stall;
	thread->spent.data += stall;
	return stall > 0;
}

static void software_lookup(struct thread *thread, const struct probe *probe)
{
	const struct params *p = thread->machine->params;
	enum level level = thread->machine->forced;
	/* Lookups overlap only as far as several fit in the reorder buffer. */
	double overlap = fmax(1, fmin(p->mshrs, p->rob_entries / p->software_instructions));

	thread_execute(thread, p->software_instructions);
	thread_load(thread, probe->metadata, LEVEL_ANY, overlap);
	for (unsigned int i = 0; i < probe->buckets_searched; i++)
		thread_load(thread, probe->buckets[i], level, overlap);
	for (unsigned int i = 0; i < probe->entry_count; i++)
		thread_load(thread, probe->entries[i], level, overlap);
	thread->now += p->lock_cycles;
	thread->spent.locking += p->lock_cycles;
}

static uint32_t key_line(const struct thread *thread, unsigned int packet)
{
	return 1 + ((thread->core - thread->machine->cores) * PARAMS_MAX_BATCH + packet) %
			   (FIRST_TABLE_LINE - 1);
}

/* With the stated saving, the hash takes what is left of a lookup that makes two comparisons. */
static double hash_latency(const struct params *p)
{
	double computing = p->software_instructions / p->ipc * (1 - p->saving_percent / 100);

	return p->stated_saving ? fmax(0, computing - 2 * p->compare_cycles) : p->hash_cycles;
}

/* The paper's query procedure: key, hash, both buckets at once, then each candidate entry. */
static double engine_lookup(struct thread *thread, struct slice *engine, const struct probe *probe,
			    uint32_t key, double start)
{
	struct machine *machine = thread->machine;
	const struct params *p = machine->params;
	double now = machine_engine_read(machine, key, LEVEL_LLC, start);
	double hash = hash_latency(p);
	double compute = hash + p->compare_cycles * (probe->buckets_searched + probe->entry_count);
	double buckets[2];

	now = calendar_book(&engine->hash_unit, now, 1) + hash;
	for (unsigned int i = 0; i < 2; i++)
		buckets[i] = machine_engine_read(machine, probe->buckets[i], machine->forced, now);
	now = buckets[0] + p->compare_cycles;
	if (probe->buckets_searched > 1)
		now = fmax(now, buckets[1]) + p->compare_cycles;
	for (unsigned int i = 0; i < probe->entry_count; i++)
		now = machine_engine_read(machine, probe->entries[i], machine->forced, now) +
		      p->compare_cycles;
	thread->spent.compute += compute;
	thread->spent.data += now - start - compute;
	return now;
}

/*
 * Sends the lookups of `count` packets in one table as a query, and returns when the engine has
 * finished it. The thread is held for as long as the engine's busy bit is set.
 */
static double engine_query(struct thread *thread, const struct packet *packets, unsigned int count,
			   unsigned int table)
{
	struct machine *machine = thread->machine;
	const struct params *p = machine->params;
	uint32_t metadata = packets[0].probes[table].metadata;
	struct slice *engine = machine_slice(machine, metadata);
	double *entry = earliest_slot(engine->scoreboard, p->scoreboard_queries);
	double lanes[PARAMS_MAX_BATCH] = { 0 };

	thread_execute(thread, count * p->issue_instructions);
	thread->now = fmax(thread->now, *entry - p->dispatch_cycles / 2);

	double start = thread->now + p->dispatch_cycles / 2;

	if (!cache_touch(&engine->metadata, metadata))
		start = machine_engine_read(machine, metadata, LEVEL_ANY, start);
	for (unsigned int i = 0; i < count; i++) {
		double *lane = earliest_slot(lanes, p->query_overlap);

		*lane = engine_lookup(thread, engine, &packets[i].probes[table],
				      key_line(thread, i), fmax(start, *lane));
		*entry = fmax(*entry, *lane);
	}
	return *entry;
}

static void search_in_order(struct thread *thread, enum method method, const struct packet *packet,
			    unsigned int tables)
{
	const struct params *p = thread->machine->params;
	unsigned int searched = p->first_match ? packet->probes_needed : tables;

	for (unsigned int table = 0; table < searched; table++) {
		if (method == METHOD_SOFTWARE) {
			software_lookup(thread, &packet->probes[table]);
		} else {
			thread->now =
				engine_query(thread, packet, 1, table) + p->dispatch_cycles / 2;
			thread->spent.dispatch += p->dispatch_cycles;
		}
	}
	thread_execute(thread, packet->checks * p->rule_instructions);
}

static void search_at_once(struct thread *thread, const struct packet *packets, unsigned int tables)
{
	const struct params *p = thread->machine->params;
	double written = 0;

	for (unsigned int table = 0; table < tables; table++)
		written = fmax(written, engine_query(thread, packets, p->query_lookups, table) +
						p->halo_llc_cycles);

	/* Each query's line takes a snapshot. The last is on average half a poll late. */
	double all_read = thread->now + ceil(tables / p->mshrs) * p->llc_cycles;

	thread->now = fmax(all_read, written + p->llc_cycles / 2 + p->dispatch_cycles / 2);
	thread_execute(thread, tables * p->snapshot_instructions);
	for (unsigned int i = 0; i < p->query_lookups; i++)
		thread_execute(thread, packets[i].checks * p->rule_instructions);
}

/* Requests lines without waiting for them, but for a free MSHR. Returns when the last arrives. */
static double prefetch(struct thread *thread, double *mshrs, const uint32_t *lines,
		       unsigned int count)
{
	struct machine *machine = thread->machine;
	double last = 0;

	for (unsigned int i = 0; i < count; i++) {
		double *mshr = earliest_slot(mshrs, machine->params->mshrs);

		thread->now = fmax(thread->now, *mshr);
		*mshr = machine_core_read(machine, thread->core, lines[i], machine->forced,
					  thread->now);
		last = fmax(last, *mshr);
	}
	return last;
}

/* Three steps of equal length for each key: hash, match the tags some keys later, and compare. */
static void search_bulk(struct thread *thread, const struct packet *packets)
{
	const struct params *p = thread->machine->params;
	double mshrs[PARAMS_MAX_SLOTS] = { 0 };
	double ready[PARAMS_MAX_BATCH] = { 0 };
	unsigned int burst = p->bulk_burst, lead = p->bulk_lead;

	for (unsigned int i = 0; i < burst + lead; i++) {
		if (i < burst) {
			thread_execute(thread, p->bulk_instructions / 3);
			ready[i] = prefetch(thread, mshrs, packets[i].probes->buckets, 2);
		}
		if (i < lead)
			continue;

		const struct probe *probe = packets[i - lead].probes;

		thread->now = fmax(thread->now, ready[i - lead]);
		thread_execute(thread, p->bulk_instructions / 3);
		ready[i - lead] = prefetch(thread, mshrs, probe->entries, probe->entry_count);
	}
	for (unsigned int i = 0; i < burst; i++) {
		thread->now = fmax(thread->now, ready[i]);
		thread_execute(thread, p->bulk_instructions / 3);
	}
}

unsigned int method_batch(const struct params *params, enum method method)
{
	if (method == METHOD_NONBLOCKING)
		return params->query_lookups;
	return method == METHOD_BULK ? params->bulk_burst : 1;
}

void thread_classify(struct thread *thread, enum method method, const struct workload *workload,
		     const struct packet *packets)
{
	const struct params *p = thread->machine->params;

	switch (method) {
	case METHOD_SOFTWARE:
	case METHOD_BLOCKING:
		search_in_order(thread, method, packets, workload->tables);
		break;
	case METHOD_NONBLOCKING:
		search_at_once(thread, packets, workload->tables);
		break;
	case METHOD_TCAM:
	case METHOD_SRAM_TCAM:
		/* A TCAM of any size sits where an engine would, and answers for all tuples. */
		thread_execute(thread, p->issue_instructions);
		thread->now += p->dispatch_cycles +
			       (method == METHOD_TCAM ? p->tcam_cycles : p->sram_tcam_cycles);
		break;
	case METHOD_BULK:
		search_bulk(thread, packets);
		break;
	}
	thread_execute(thread, method_batch(p, method) * workload->other_instructions);
}

// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "engine.h"

#ifdef __KERNEL__
#include <linux/string.h>
#else
#include <string.h>
#endif

#define SCOREBOARD_FULL ((1u << HALO_SCOREBOARD_QUERIES) - 1)

_Static_assert(HALO_RING_QUERIES >= HALO_SCOREBOARD_QUERIES,
	       "a ring holds what the busy bit allows");
_Static_assert(2 * HALO_MAX_ENGINES * HALO_SCOREBOARD_QUERIES < HALO_LOCK_WRITER,
	       "queries cannot carry into a lock word's writers");

void halo_set_table(struct halo_machine *machine, uint32_t table, const struct table_view *view)
{
	machine->tables[table] = view ? *view : (struct table_view){ .versions = NULL };
	for (uint32_t e = 0; e < machine->engine_count; e++) {
		struct halo_engine *engine = &machine->engines[e];

		for (int i = 0; i < HALO_METADATA_TABLES; i++)
			if (engine->metadata[i].table == table)
				engine->metadata[i].used = 0;
		for (int i = 0; i < HALO_SCOREBOARD_QUERIES; i++)
			if (engine->scoreboard[i].table == table)
				engine->scoreboard[i].hashed = false;
	}
}

/* The table's metadata, through a cache that replaces its least recently used; or NULL. */
static const struct table_view *engine_metadata(const struct halo_machine *machine,
						struct halo_engine *engine, uint32_t table)
{
	struct halo_metadata *oldest = engine->metadata;

	for (int i = 0; i < HALO_METADATA_TABLES; i++) {
		struct halo_metadata *cached = &engine->metadata[i];

		if (cached->used && cached->table == table) {
			cached->used = ++engine->clock;
			return &cached->view;
		}
		if (cached->used < oldest->used)
			oldest = cached;
	}
	if (!machine->tables[table].shape.buckets)
		return NULL;
	engine->counters.metadata_misses++;
	*oldest = (struct halo_metadata){ ++engine->clock, table, machine->tables[table] };
	return &oldest->view;
}

static struct halo_query *engine_next_query(const struct halo_engine *engine,
					    struct halo_port *port)
{
	struct halo_query *query = &port->ring[engine->accepted % HALO_RING_QUERIES];

	if (engine->occupied == SCOREBOARD_FULL ||
	    halo_load(&query->sequence) != engine->accepted + 1)
		return NULL;
	return query;
}

/* Fetches the query's metadata and key, and hashes it. Leaves a bad query unhashed. */
static void engine_decode(struct halo_machine *machine, struct halo_engine *engine,
			  struct halo_query *query, struct halo_entry *entry)
{
	const struct table_view *view;
	uint64_t hash;

	entry->table = halo_load(&query->table);
	entry->result = halo_load(&query->result);
	entry->hashed = false;
	if (entry->table >= HALO_MAX_TABLES || entry->result >= HALO_RESULTS)
		return;
	entry->table = halo_checked_index(entry->table, HALO_MAX_TABLES);
	entry->result = halo_checked_index(entry->result, HALO_RESULTS);
	view = engine_metadata(machine, engine, entry->table);
	if (!view)
		return;

	entry->view = *view;
	memcpy(entry->key, query->key, view->shape.key_size);
	hash = table_hash(&view->shape, entry->key, view->shape.key_size);
	halo_count_flow(machine->shared, entry->table, hash);
	entry->probe = table_probe_of(&view->shape, hash);
	entry->hashed = true;
	for (int side = 0; side < 2; side++)
		__builtin_prefetch(&view->tags[entry->probe.bucket[side] * TABLE_WAYS]);
}

static void engine_accept(struct halo_machine *machine, struct halo_engine *engine,
			  struct halo_port *port)
{
	struct halo_query *query;

	while ((query = engine_next_query(engine, port))) {
		int vacant = __builtin_ctz(~engine->occupied);

		engine_decode(machine, engine, query, &engine->scoreboard[vacant]);
		engine->occupied |= 1u << vacant;
		engine->accepted++;
	}
	if (engine->accepted - engine->retired > engine->counters.scoreboard_peak)
		engine->counters.scoreboard_peak = engine->accepted - engine->retired;
}

/* Adds `step` to the lock words of both buckets, and returns the bits that they had. */
static uint32_t entry_step_locks(struct halo_shared *shared, const struct halo_entry *entry,
				 int step)
{
	uint32_t first =
		halo_add(halo_lock_word(shared, entry->table, entry->probe.bucket[0]), step);

	return first | halo_add(halo_lock_word(shared, entry->table, entry->probe.bucket[1]), step);
}

/* A query never waits while it holds a lock, so a writer's wait always ends. */
static bool entry_lock(struct halo_shared *shared, const struct halo_entry *entry)
{
	if (entry_step_locks(shared, entry, 1) < HALO_LOCK_WRITER)
		return true;
	entry_step_locks(shared, entry, -1);
	return false;
}

static enum halo_status entry_search(struct halo_shared *shared, const struct halo_entry *entry)
{
	uint8_t *value;
	enum table_result result;

	if (!entry->hashed)
		return HALO_REFUSED;
	if (!entry->locked)
		return HALO_PENDING;
	/* A refused query keeps its bad index, and speculation can pass the tests above. */
	value = shared->values[halo_checked_index(entry->result, HALO_RESULTS)];
	result = table_read(&entry->view, &entry->probe, entry->key, value);
	entry_step_locks(shared, entry, -1);
	/* Buckets share version counters, so a write elsewhere can still ask for a retry. */
	if (result == TABLE_RETRY)
		return HALO_PENDING;
	return result == TABLE_HIT ? HALO_FOUND : HALO_ABSENT;
}

static void engine_publish(const struct halo_engine *engine, struct halo_port *port)
{
	halo_store(&port->counters.queries, engine->counters.queries);
	halo_store(&port->counters.metadata_misses, engine->counters.metadata_misses);
	halo_store(&port->counters.retries, engine->counters.retries);
	halo_store(&port->counters.scoreboard_peak, engine->counters.scoreboard_peak);
	halo_store(&port->retired, engine->retired);
}

static bool engine_run(struct halo_machine *machine, struct halo_engine *engine,
		       struct halo_port *port)
{
	struct halo_shared *shared = machine->shared;
	uint32_t retired = engine->retired;

	engine_accept(machine, engine, port);
	if (!engine->occupied)
		return false;
	for (uint32_t left = engine->occupied; left; left &= left - 1) {
		struct halo_entry *entry = &engine->scoreboard[__builtin_ctz(left)];

		entry->locked = entry->hashed && entry_lock(shared, entry);
	}
	for (uint32_t left = engine->occupied; left; left &= left - 1) {
		const struct halo_entry *entry = &engine->scoreboard[__builtin_ctz(left)];
		uint64_t status = entry_search(shared, entry);

		if (status == HALO_PENDING) {
			engine->counters.retries++;
			continue;
		}
		if (entry->result < HALO_RESULTS)
			halo_store(
				&shared->statuses[halo_checked_index(entry->result, HALO_RESULTS)],
				status);
		engine->occupied &= ~(1u << __builtin_ctz(left));
		engine->counters.queries++;
		engine->retired++;
	}
	engine_publish(engine, port);
	return engine->retired != retired;
}

bool halo_thread_run(struct halo_machine *machine, uint32_t thread)
{
	bool progress = false;

	for (uint32_t e = thread; e < machine->engine_count; e += machine->thread_count)
		progress |= engine_run(machine, &machine->engines[e], &machine->shared->ports[e]);
	return progress;
}

enum halo_work halo_thread_poll(struct halo_machine *machine, uint32_t thread)
{
	enum halo_work work = HALO_WORK_NONE;

	for (uint32_t e = thread; e < machine->engine_count; e += machine->thread_count) {
		if (engine_next_query(&machine->engines[e], &machine->shared->ports[e]))
			return HALO_WORK_NEW;
		if (machine->engines[e].occupied)
			work = HALO_WORK_STALLED;
	}
	return work;
}

enum halo_work halo_thread_prepare_sleep(struct halo_machine *machine, uint32_t thread)
{
	halo_store(&machine->shared->doorbells[thread].asleep, 1);
	/* Pairs with the client's fence between sending a query and reading the doorbell. */
	halo_fence();
	return halo_thread_poll(machine, thread);
}

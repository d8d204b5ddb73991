/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The HALO engine. libvnf and the module both compile it, and supply only threads and memory.
 *
 * One thread runs each engine. halo_thread_run() may overlap other threads' runs, but not
 * halo_set_table(). It takes bounded time and holds no lock bit when it returns.
 */
#pragma once

#include "abi.h"

/* Polls of empty rings before a thread sleeps: some tens of microseconds. */
#define HALO_IDLE_POLLS 1024
/* No client rings for a query that gave way to a writer, so its thread sleeps only this long. */
#define HALO_RETRY_MS 1

/* A query in flight. The engine's copy is the only one that it believes. */
struct halo_entry {
	uint32_t table;
	uint32_t result;
	bool hashed;
	bool locked;
	struct table_probe probe;
	struct table_view view;
	uint8_t key[TABLE_MAX_KEY_SIZE];
};

struct halo_metadata {
	uint64_t used; /* the engine's clock at the last use, or 0 while empty */
	uint32_t table;
	struct table_view view;
};

struct halo_engine {
	uint32_t accepted;
	uint32_t retired;
	uint32_t occupied; /* a bit for each entry of the scoreboard */
	uint64_t clock;
	struct halo_counters counters;
	struct halo_entry scoreboard[HALO_SCOREBOARD_QUERIES];
	struct halo_metadata metadata[HALO_METADATA_TABLES];
} HALO_OWN_LINE;

/* Zero it, then set the first three fields. */
struct halo_machine {
	struct halo_shared *shared;
	uint32_t engine_count;
	uint32_t thread_count;
	struct table_view tables[HALO_MAX_TABLES]; /* no buckets where none is attached */
	struct halo_engine engines[HALO_MAX_ENGINES];
};

enum halo_work {
	HALO_WORK_NONE,
	HALO_WORK_STALLED, /* only queries that gave way to a writer */
	HALO_WORK_NEW,
};

/*
 * Attaches a table of a valid shape, or with NULL detaches one: no engine reads its memory
 * afterwards, and its queries in flight are refused.
 */
void halo_set_table(struct halo_machine *machine, uint32_t table, const struct table_view *view);

/* These two may overlap anything. The second announces sleep, and then looks once more. */
enum halo_work halo_thread_poll(struct halo_machine *machine, uint32_t thread);
enum halo_work halo_thread_prepare_sleep(struct halo_machine *machine, uint32_t thread);

/* Gives each of the thread's engines a turn. Returns whether any retired a query. */
bool halo_thread_run(struct halo_machine *machine, uint32_t thread);

/* SPDX-License-Identifier: BSD-2-Clause */
/* What drives the model: the cache lines that real lookups read, packet by packet. */
#pragma once

#include <stdint.h>

#define LINE_BYTES 64
/* Room for an entry that straddles lines, behind a few false signature matches. */
#define PROBE_MAX_ENTRY_LINES 8

/* One lookup in one table. */
struct probe {
	uint32_t metadata; /* the table's address */
	uint32_t buckets[2];
	uint8_t buckets_searched; /* 1 if the key was in the first */
	uint8_t entry_count;
	uint32_t entries[PROBE_MAX_ENTRY_LINES];
};

struct packet {
	struct probe *probes; /* one for each of the workload's tables */
	/* A search in order may stop after this many; a non-blocking batch has to send them all. */
	unsigned int probes_needed;
	unsigned int checks; /* rules whose port ranges the core compares after a hit */
};

struct workload {
	/* Looks up the `index`th packet. The same index gives the same packet. */
	void (*trace)(const void *context, uint64_t index, struct packet *packet);
	const void *context;
	unsigned int tables;
	uint32_t end_line;	   /* the tables occupy the lines from FIRST_TABLE_LINE up to it */
	double other_instructions; /* for each packet, besides its lookups */
	uint64_t packets;	   /* how many to measure of a recorded trace, or 0 if endless */
};

/* Below it lie the packets' keys and the result lines. */
#define FIRST_TABLE_LINE 4096

static inline double workload_kib(const struct workload *workload)
{
	return (workload->end_line - FIRST_TABLE_LINE) * (LINE_BYTES / 1024.0);
}

/* Notes the lines of the `bytes` that lie `offset` bytes after line `base`, but for a repeat. */
static inline void probe_read_entry(struct probe *probe, uint32_t base, uint64_t offset,
				    uint32_t bytes)
{
	for (uint64_t line = offset / LINE_BYTES; line <= (offset + bytes - 1) / LINE_BYTES; line++)
		if (probe->entry_count < PROBE_MAX_ENTRY_LINES &&
		    !(probe->entry_count && probe->entries[probe->entry_count - 1] == base + line))
			probe->entries[probe->entry_count++] = base + line;
}

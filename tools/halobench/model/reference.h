/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The paper's table, which is laid out as DPDK's rte_hash: a cuckoo hash whose buckets each fill a
 * line with eight signatures and eight indexes into an array of entries (a pointer and a key).
 * It stores and finds real keys, and tells which lines each lookup read.
 */
#pragma once

#include "model/workload.h"

#include <stdbool.h>

struct reference;

/* `key_bytes` is a multiple of 4. The table takes its lines from `*next_line`, and advances it. */
struct reference *reference_new(uint32_t capacity, uint32_t key_bytes, uint32_t *next_line);
/* Makes an empty table the paper's "SFH": a key has one bucket, and nothing is displaced. */
void reference_use_single_hash(struct reference *table);
void reference_free(struct reference *table);
/* The smallest power of two that `count` entries fill to under 90%. */
uint32_t reference_capacity_for(uint32_t count);

/* Adds a key that is absent. Entries are numbered from 0 in order; returns that. */
uint32_t reference_add(struct reference *table, const void *key);
/* The same, but false at once if there is no room, where reference_add() tries other hashes. */
bool reference_try_add(struct reference *table, const void *key);
/* Only makes a later call for this key faster. */
void reference_prefetch(const struct reference *table, const void *key);
/* Returns the key's entry or -ENOENT, and fills `probe`. */
int64_t reference_find(const struct reference *table, const void *key, struct probe *probe);

/* The line after the last one in use: entries that were never filled are never read. */
uint32_t reference_end_line(const struct reference *table);

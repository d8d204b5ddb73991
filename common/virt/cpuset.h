/* SPDX-License-Identifier: BSD-2-Clause */
/* Sets of CPU numbers or of NUMA node numbers, as plain values. A zeroed one is empty. */
#pragma once

#include "common/array.h"
#include "common/error.h"

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

#define CPUSET_MAX 4096

/* Bit n % 8 of byte n / 8. That is how libvirt lays out a CPU map, and a little-endian kernel. */
struct cpuset {
	_Alignas(cpu_set_t) uint8_t bytes[CPUSET_MAX / 8];
};

/* Numbers outside 0 to CPUSET_MAX - 1 are never members. */
void cpuset_add(struct cpuset *set, int cpu);
void cpuset_remove(struct cpuset *set, int cpu);
bool cpuset_has(const struct cpuset *set, int cpu);
int cpuset_count(const struct cpuset *set);
/* The least member that is not below `from`, or -1. */
int cpuset_next(const struct cpuset *set, int from);

#define CPUSET_FOREACH(cpu, set) \
	for (int(cpu) = cpuset_next(set, 0); (cpu) >= 0; (cpu) = cpuset_next(set, (cpu) + 1))

/* Each changes its first argument. */
void cpuset_and(struct cpuset *set, const struct cpuset *other);
void cpuset_or(struct cpuset *set, const struct cpuset *other);
void cpuset_subtract(struct cpuset *set, const struct cpuset *other);

bool cpuset_is_empty(const struct cpuset *set);
bool cpuset_equal(const struct cpuset *a, const struct cpuset *b);
bool cpuset_covers(const struct cpuset *set, const struct cpuset *part);

/* "0-3,8,^2", as the kernel and libvirt write lists. "" is the empty set. */
int cpuset_parse(const char *text, struct cpuset *set, struct error *error);
/* Such a list from a file. On failure the set is unchanged. */
PRINTF(2, 3) int cpuset_read(struct cpuset *set, const char *path_format, ...);
/* "0000,00ff00ff", as the kernel writes masks. */
int cpuset_parse_mask(const char *text, struct cpuset *set, struct error *error);

/* Returned by value, so that cpuset_text(set).text can stand in a printf call. Never cut. */
struct cpuset_text {
	char text[CPUSET_MAX * 4];
};

struct cpuset_text cpuset_text(const struct cpuset *set);

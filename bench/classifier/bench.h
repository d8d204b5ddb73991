/* SPDX-License-Identifier: BSD-2-Clause */
/* The classifier beside its peers. A run measures one rule set; any failure ends the program. */
#pragma once

#include "workload/rules.h"

struct bench {
	const char *path; /* of the rules, or NULL if they are made up */
	struct rule_set set;
	unsigned int rounds;
	bool quick;
	struct error error;
};

/* Times the contenders in turns. */
void bench_measure(struct bench *bench, struct contender *contenders, size_t count);

/* Prints a figure for main.py, on a line that a peer's own output cannot be taken for. */
void bench_report(const char *name, double value);

/* NAME.trace beside NAME.rules, or else a header within each of many random rules. Solved. */
struct trace bench_trace(struct bench *bench);

/*
 * A linear search of a large set takes too long, so it checks only the first answers, which come
 * from a classifier. A peer checks them all.
 */
void bench_solve(const struct bench *bench, struct trace *trace);

/* Starts DPDK, and returns the socket of a heap on huge pages. */
int dpdk_start(void);

void bench_lookups(struct bench *bench);
void bench_strays(struct bench *bench);
void bench_updates(struct bench *bench);
void bench_acl(struct bench *bench);
void bench_tuples(struct bench *bench);

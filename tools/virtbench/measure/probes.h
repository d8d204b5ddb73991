/* SPDX-License-Identifier: BSD-2-Clause */
/* The catalogue of probes: what each one runs, and how to read what that prints. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stdint.h>

/* No probe comes near these rates; within them, the arithmetic on rates cannot overflow. */
#define RATE_MIN 1e-6
#define RATE_MAX 1e18

#define CACHED_READ_MIB 32

enum tool {
	TOOL_SYSBENCH,
	TOOL_FIO,
	TOOL_IPERF3,
	TOOL_COUNT
};

/* Each is also the name of its package. */
extern const char *const tool_names[TOOL_COUNT];

enum destination {
	DESTINATION_NONE,
	DESTINATION_LOCALHOST,
	DESTINATION_HOST,
	DESTINATION_REMOTE
};

struct probe {
	const char *id;
	const char *group;
	const char *title;
	const char *unit;
	enum tool tool;
	const char *script; /* given $seconds and $disk; NULL for the network */
	const char *label;  /* what its rate follows in the output */
	double scale;	    /* from that number to `unit` */
	enum destination destination;
	unsigned int memory_mib;
	bool cold;     /* must not be served from the host's page cache */
	bool together; /* host and guest send at once */
};

#define PROBE_COUNT 12
extern const struct probe probes[PROBE_COUNT];

/* The rate in a script's output. If there is none, it is not plausible. */
double probe_rate(const struct probe *probe, const char *output);

/* Turns a list of ids and groups, separated by commas, into a bit for each probe. */
int probes_select(const char *list, unsigned int *selected, struct error *error);

static inline bool rate_is_plausible(double rate)
{
	return rate >= RATE_MIN && rate <= RATE_MAX;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* The command line as typed, and its commands. */
#pragma once

#include "common/config/cli.h"

struct options {
	bool json, quick, print_matches;
	const char *simd, *seed, *rounds;
	const char *entries, *fill, *key_size;
	const char *tuples, *rules, *trace, *cache;
	bool parameters;
	const char *only, *capture, *plots;
	struct cli_list set;
};

int lookup_run(struct options *options, char **arguments);
int classify_run(struct options *options, char **arguments);
int model_run(struct options *options, char **arguments);

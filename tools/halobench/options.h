/* SPDX-License-Identifier: BSD-2-Clause */
/* The command line as typed, and the parsers that its commands share. */
#pragma once

#include <vnf/simd.h>

#include "common/config/cli.h"
#include "common/error.h"

#include <stdint.h>

#define OPTIONS_MAX_NUMBERS 64

struct options {
	bool json, quick, print_matches;
	const char *simd, *seed, *rounds;
	const char *entries, *fill, *key_size;
	const char *tuples, *rules, *trace, *cache;
	bool parameters;
	const char *only, *capture, *plots;
	struct cli_list set;
};

/* What every measurement takes. */
struct settings {
	enum vnf_simd simd;
	uint64_t seed;
	uint64_t rounds;
};

struct numbers {
	uint64_t values[OPTIONS_MAX_NUMBERS];
	size_t count;
};

int options_settings(const struct options *options, struct settings *settings, struct error *error);

/* Each leaves its result alone if `text` is NULL. A number may be written as 2^N. */
int options_number(const char *name, const char *text, uint64_t min, uint64_t max, uint64_t *value,
		   struct error *error);
/* Separated by commas. The result is in ascending order. */
int options_numbers(const char *name, const char *text, uint64_t min, uint64_t max,
		    struct numbers *numbers, struct error *error);

int lookup_run(struct options *options, char **arguments);
int classify_run(struct options *options, char **arguments);
int model_run(struct options *options, char **arguments);

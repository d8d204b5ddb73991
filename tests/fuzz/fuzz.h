/* SPDX-License-Identifier: BSD-2-Clause */
/* What the libFuzzer targets share. Each runs in an empty scratch folder of its own. */
#pragma once

#include "common/error.h"

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define FUZZ_FILE "input"

struct input {
	const uint8_t *data;
	size_t size;
	const char *text; /* the same, up to its first zero */
};

/* A target defines the first, and may define the second, which is called once before it. */
void fuzz_one(const struct input *input);
void fuzz_start(void);

/* Writes a file, and makes its folders. */
void fuzz_write(const char *path, const void *data, size_t size);
/* Writes the input as FUZZ_FILE, and returns that name. */
const char *fuzz_file(const struct input *input);

/* Asserts that a file is either accepted, or refused by name. Returns `accepted`. */
bool fuzz_accepted(bool accepted, const struct error *error);

/* Catches output, and asserts that a terminal could show it. The text lasts until the next one. */
FILE *fuzz_output_open(void);
const char *fuzz_output_close(FILE *out);

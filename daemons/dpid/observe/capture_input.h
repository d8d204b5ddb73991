/* SPDX-License-Identifier: BSD-2-Clause */
/* The bytes of a file or a pipe, uncompressed if they came as gzip, zstd or LZ4. */
#pragma once

#include <stdint.h>

#include "common/error.h"

struct capture_input;

/* The caller keeps the descriptor. */
struct capture_input *capture_input_open(int fd, struct error *error);
void capture_input_close(struct capture_input *input);

/*
 * Points at the next bytes, until the next call, and waits for no more than those. Returns 1, or 0
 * if the input ended just before them, or a negative errno.
 */
int capture_input_peek(struct capture_input *input, size_t bytes, const uint8_t **data,
		       struct error *error);
/* Moves on. The bytes need not have been peeked at, but must be there. */
int capture_input_skip(struct capture_input *input, size_t bytes, struct error *error);

/* SPDX-License-Identifier: BSD-2-Clause */
/* The secrets that key a hash. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Fills up to 32 words from `seed`, or from the kernel if that is 0. Gives a negative errno. */
int seed_expand(uint64_t seed, uint64_t *words, size_t count);

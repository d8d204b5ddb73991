/* SPDX-License-Identifier: BSD-2-Clause */
/* What callers give in their option structs: a size, an instruction set, and a seed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <vnf/simd.h>

/* The size of a struct up to and including one member. */
#define SIZE_THROUGH(type, member) (offsetof(type, member) + sizeof(((type *)0)->member))

/*
 * Public structs start with their size, so that a caller may be older or newer than the library.
 * `first_size` is the struct's size in the first release that had it.
 *
 * Copies the caller's struct to ours, with zeros for what it lacks. Fails with -EINVAL for NULL or
 * an impossible size, and with -ENOTSUP if it sets a field that we lack.
 */
int sized_read(void *ours, size_t our_size, const void *theirs, size_t first_size);

/* The reverse. Keeps the caller's `size`, and zeroes the fields that we lack. */
int sized_write(void *theirs, const void *ours, size_t our_size, size_t first_size);

/* The path to use for an option's value, or -ENOTSUP. */
int simd_resolve(uint32_t wanted);

/* Makes up to 32 words to key a hash from `seed`, or from the kernel if that is 0. */
int seed_expand(uint64_t seed, uint64_t *words, size_t count);

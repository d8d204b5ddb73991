/* SPDX-License-Identifier: BSD-2-Clause */
/* What the table's and the classifier's tests share. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include <vnf/simd.h>

#include "check_main.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* ck_assert() writes to a file each time that it passes, which is too slow for inner loops. */
#define require(condition)                                      \
	do {                                                    \
		if (!(condition))                               \
			ck_abort_msg("failed: %s", #condition); \
	} while (0)

static inline uint64_t random_next(uint64_t *state)
{
	unsigned __int128 product;

	*state += 0xa0761d6478bd642f;
	product = (unsigned __int128)*state * (*state ^ 0xe7037ed1a0b428db);
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint32_t random_below(uint64_t *state, uint32_t limit)
{
	return random_next(state) % limit;
}

/* Runs the test once for each path that the CPU has, with _i as the enum vnf_simd. */
static inline void add_for_each_path(TCase *cases, const TTest *test)
{
	for (int simd = VNF_SIMD_PORTABLE; simd <= VNF_SIMD_AVX512; simd++) {
		if (vnf_simd_supported(simd))
			tcase_add_loop_test(cases, test, simd, simd + 1);
		else
			printf("%s: skipping %s, which this CPU lacks\n", test->name,
			       vnf_simd_name(simd));
	}
}

// SPDX-License-Identifier: BSD-2-Clause
#include "base/seed.h"

#include <errno.h>
#include <sys/random.h>

int seed_expand(uint64_t seed, uint64_t *words, size_t count)
{
	if (!seed) {
		/* A request of up to 256 bytes is never cut short. */
		while (getrandom(words, count * sizeof(*words), 0) < 0)
			if (errno != EINTR)
				return -errno;
		return 0;
	}
	for (size_t i = 0; i < count; i++) {
		/* SplitMix64 */
		uint64_t word = seed += 0x9e3779b97f4a7c15;

		word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
		word = (word ^ word >> 27) * 0x94d049bb133111eb;
		words[i] = word ^ word >> 31;
	}
	return 0;
}

// SPDX-License-Identifier: BSD-2-Clause
#include "base/options.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>

/* Anything larger is a field that was never set. */
#define MAX_SIZE 4096

static size_t valid_size(const void *theirs, size_t first_size)
{
	size_t size = theirs ? *(const size_t *)theirs : 0;

	return size >= first_size && size <= MAX_SIZE ? size : 0;
}

int sized_read(void *ours, size_t our_size, const void *theirs, size_t first_size)
{
	size_t size = valid_size(theirs, first_size);

	if (!size)
		return -EINVAL;
	for (size_t i = our_size; i < size; i++)
		if (((const char *)theirs)[i])
			return -ENOTSUP;
	memset(ours, 0, our_size);
	memcpy(ours, theirs, size < our_size ? size : our_size);
	return 0;
}

int sized_write(void *theirs, const void *ours, size_t our_size, size_t first_size)
{
	size_t size = valid_size(theirs, first_size);

	if (!size)
		return -EINVAL;
	memset(theirs, 0, size);
	memcpy(theirs, ours, size < our_size ? size : our_size);
	*(size_t *)theirs = size;
	return 0;
}

bool vnf_simd_supported(enum vnf_simd simd)
{
#ifdef __x86_64__
	/* These lists match the compiler flags in libvnf/CMakeLists.txt. */
	__builtin_cpu_init();

	bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
		    __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt");

	if (simd == VNF_SIMD_AVX2)
		return avx2;
	if (simd == VNF_SIMD_AVX512)
		return avx2 && __builtin_cpu_supports("avx512f") &&
		       __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
		       __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512cd");
#endif
	return simd == VNF_SIMD_AUTO || simd == VNF_SIMD_PORTABLE;
}

const char *vnf_simd_name(enum vnf_simd simd)
{
	static const char *const names[] = { "auto", "portable", "avx2", "avx512" };

	return (unsigned int)simd <= VNF_SIMD_AVX512 ? names[simd] : NULL;
}

int simd_resolve(uint32_t wanted)
{
	int simd = VNF_SIMD_AVX512;

	if (wanted != VNF_SIMD_AUTO)
		return vnf_simd_supported(wanted) ? (int)wanted : -ENOTSUP;
	while (!vnf_simd_supported(simd))
		simd--;
	return simd;
}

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

// SPDX-License-Identifier: BSD-2-Clause
#include "base/simd.h"

#include <errno.h>
#include <stddef.h>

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

/* SPDX-License-Identifier: BSD-2-Clause */
/* The code paths of tables and classifiers. All give the same answers. */
#ifndef VNF_SIMD_H
#define VNF_SIMD_H

#include <stdbool.h>

#include <vnf/version.h>

#ifdef __cplusplus
extern "C" {
#endif

enum vnf_simd {
	VNF_SIMD_AUTO, /* the widest that the CPU has */
	VNF_SIMD_PORTABLE,
	VNF_SIMD_AVX2,
	VNF_SIMD_AVX512,
};

/* Whether this CPU can run the path. */
VNF_API bool vnf_simd_supported(enum vnf_simd simd);

/* "auto", "portable", "avx2" or "avx512"; NULL for any other value. */
VNF_API const char *vnf_simd_name(enum vnf_simd simd);

#ifdef __cplusplus
}
#endif

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/* Include before a skeleton. The analyzer assumes that nothing in a system header frees memory. */
#pragma once

#include <bpf/libbpf.h>

#ifdef __clang_analyzer__
void skeleton_destroy(struct bpf_object_skeleton *skeleton);
#define bpf_object__destroy_skeleton skeleton_destroy
#endif

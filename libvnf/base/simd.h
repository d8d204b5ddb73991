/* SPDX-License-Identifier: BSD-2-Clause */
#pragma once

#include <stdint.h>

#include <vnf/simd.h>

/* The path to use for an option's value, or -ENOTSUP. */
int simd_resolve(uint32_t wanted);

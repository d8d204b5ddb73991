/* SPDX-License-Identifier: BSD-2-Clause */
/* The paper's flow register: each flow's hash sets one bit, and linear counting estimates them. */
#pragma once

#include <stdint.h>

#define FLOW_REGISTER_MAX_BITS 256

/*
 * What a register of `bits` reads after the `window`th set of `flows` random flows. A full register
 * reads as if one bit were unset, as in libvnf.
 */
double flow_register_estimate(uint32_t bits, uint32_t flows, uint32_t window);

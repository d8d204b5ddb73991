/* SPDX-License-Identifier: BSD-2-Clause */
/* How a rate becomes the sizes of an HTB class, of its queue, and of the gate in front of them. */
#pragma once

#include <stdint.h>

#include "bpf/tcshape/shape.h"

#define LIMIT_MIN_BPS 1000ULL
#define LIMIT_MAX_BPS 1000000000000ULL

/* All zero for a rate of 0, which is no limit. */
struct shape_limit limit_gate(uint64_t bps);

/* How far ahead of its rate a rested class may send. */
uint64_t limit_bucket_ns(uint64_t bps);

uint32_t limit_quantum_bytes(uint64_t bps);

/* A queue of either size holds whatever the gate admits. */
uint32_t limit_queue_bytes(uint64_t bps);
uint32_t limit_queue_packets(uint64_t bps);

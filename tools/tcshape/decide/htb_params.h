/* SPDX-License-Identifier: BSD-2-Clause */
/* How a rate becomes the sizes of an HTB class, of its queue, and of the gate in front of them. */
#pragma once

#include <stdint.h>

#include "bpf/tcshape/shape.h"

#define HTB_PARAMS_MIN_BPS 1000ULL
#define HTB_PARAMS_MAX_BPS 1000000000000ULL

/* All zero for a rate of 0, which is no limit. */
struct shape_limit htb_params_policer(uint64_t bps);

/* How far ahead of its rate a rested class may send. */
uint64_t htb_params_bucket_ns(uint64_t bps);

uint32_t htb_params_quantum_bytes(uint64_t bps);

/* A queue of either size holds whatever the gate admits. */
uint32_t htb_params_queue_bytes(uint64_t bps);
uint32_t htb_params_queue_packets(uint64_t bps);

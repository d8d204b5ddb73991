/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Puts the start of a stream together from pieces in any order. It keeps the pieces as they came,
 * so a sender pays for its memory in bytes sent, whatever offsets it claims.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define REASSEMBLY_BYTES 65535

/* Starts zeroed. */
struct reassembly {
	uint8_t *pieces;
	uint32_t used, capacity;
	uint32_t end; /* of the furthest piece */
};

/* Ignores what lies past REASSEMBLY_BYTES, and all once it holds twice that much. */
void reassembly_add(struct reassembly *reassembly, uint64_t offset, const uint8_t *data,
		    size_t bytes);
/* Returns how many bytes precede the first gap. Where pieces overlap, the earliest counts. */
size_t reassembly_read(const struct reassembly *reassembly, uint8_t out[static REASSEMBLY_BYTES]);
void reassembly_clear(struct reassembly *reassembly);

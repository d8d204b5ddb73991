/* SPDX-License-Identifier: BSD-2-Clause */
/* The Internet checksum, for the few packets that lbd builds itself. */
#pragma once

#include "common/net/address.h"

#include <string.h>

/* Adds bytes to a ones' complement sum. Only the last piece may be of odd size. */
UNUSED static inline uint16_t checksum_add(uint32_t sum, const void *data, size_t size)
{
	for (size_t at = 0; at < size; at += 2) {
		uint16_t word = 0;

		memcpy(&word, (const char *)data + at, MIN(size - at, sizeof(word)));
		sum += word;
	}
	sum = (sum >> 16) + (uint16_t)sum;
	return (sum >> 16) + (uint16_t)sum;
}

/* Both addresses have 16 bytes; the prefix of a mapped IPv4 address adds nothing. */
UNUSED static inline uint16_t checksum_pseudo_header(const void *src, const void *dst,
						     uint8_t protocol, uint16_t bytes)
{
	uint32_t sum = htons(protocol) + htons(bytes);

	return checksum_add(checksum_add(sum, src, sizeof(struct address)), dst,
			    sizeof(struct address));
}

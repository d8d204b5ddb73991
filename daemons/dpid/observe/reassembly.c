// SPDX-License-Identifier: BSD-2-Clause
#include "observe/reassembly.h"

#include <string.h>

#include "common/macro.h"

#define MAX_USED (2ul * REASSEMBLY_BYTES)

/* It follows its bytes, so that the pieces can be walked from the latest to the earliest. */
struct piece {
	uint16_t offset, bytes;
};

void reassembly_add(struct reassembly *reassembly, uint64_t offset, const uint8_t *data,
		    size_t bytes)
{
	if (!bytes || offset >= REASSEMBLY_BYTES)
		return;

	struct piece piece = { offset, MIN(bytes, REASSEMBLY_BYTES - offset) };
	size_t used = reassembly->used + piece.bytes + sizeof(piece);

	if (used > MAX_USED)
		return;
	if (used > reassembly->capacity) {
		size_t capacity = MAX(used, reassembly->capacity + reassembly->capacity / 2);
		uint8_t *pieces = realloc(reassembly->pieces, capacity);

		if (!pieces)
			return;
		reassembly->pieces = pieces;
		reassembly->capacity = capacity;
	}
	memcpy(mempcpy(reassembly->pieces + reassembly->used, data, piece.bytes), &piece,
	       sizeof(piece));
	reassembly->used = used;
	reassembly->end = MAX(reassembly->end, offset + piece.bytes);
}

size_t reassembly_read(const struct reassembly *reassembly, uint8_t out[static REASSEMBLY_BYTES])
{
	uint8_t present[REASSEMBLY_BYTES + 1];
	struct piece piece;

	memset(present, 0, reassembly->end + 1);
	for (size_t at = reassembly->used; at;) {
		memcpy(&piece, reassembly->pieces + at - sizeof(piece), sizeof(piece));
		at -= sizeof(piece) + piece.bytes;
		memcpy(out + piece.offset, reassembly->pieces + at, piece.bytes);
		memset(present + piece.offset, 1, piece.bytes);
	}
	return strlen((const char *)present);
}

void reassembly_clear(struct reassembly *reassembly)
{
	free(reassembly->pieces);
	*reassembly = (struct reassembly){};
}

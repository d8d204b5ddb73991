/* SPDX-License-Identifier: BSD-2-Clause */
/* Zeroed memory in a mapping of its own, on huge pages where they can be had. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include <vnf/table.h>

struct pages {
	void *base;
	size_t bytes;
	enum vnf_pages kind;
};

/* Rounds `bytes` up, by little enough to keep the table's promise of 32 bytes an entry. */
int pages_map(struct pages *pages, size_t bytes, bool want_huge);

/* Takes a zeroed struct too. */
void pages_unmap(struct pages *pages);

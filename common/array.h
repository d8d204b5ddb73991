/* SPDX-License-Identifier: BSD-2-Clause */
/* Arrays that grow, kept as a pointer and a count. */
#pragma once

#include <stddef.h>

/* Adds a zeroed item to an array that began as NULL, and returns it. NULL without memory. */
void *array_append(void *array_pointer, size_t *count, size_t item_size);

/* Points `item` at each of the first `count` items. An empty array may be NULL. */
#define ARRAY_FOREACH(item, array, count) \
	for (typeof(*(array)) *(item) = (array); (item) && (item) < (array) + (count); (item)++)

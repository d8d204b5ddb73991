/* SPDX-License-Identifier: BSD-2-Clause */
/* Arrays that grow, kept as a pointer and a count. */
#pragma once

#include <stddef.h>

/* Adds a zeroed item to an array that began as NULL, and returns it. NULL without memory. */
void *array_append(void *array_pointer, size_t *count, size_t item_size);

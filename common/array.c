// SPDX-License-Identifier: BSD-2-Clause
#include "common/array.h"

#include <stdlib.h>
#include <string.h>

void *array_append(void *array_pointer, size_t *count, size_t item_size)
{
	char **array = array_pointer;

	if (!(*count & (*count - 1))) { /* full at 0 and at each power of two */
		char *grown = reallocarray(*array, *count ? 2 * *count : 1, item_size);

		if (!grown)
			return NULL;
		*array = grown;
	}
	return memset(*array + (*count)++ * item_size, 0, item_size);
}

// SPDX-License-Identifier: BSD-2-Clause
#include "base/sized.h"

#include <errno.h>
#include <string.h>

/* Anything larger is a field that was never set. */
#define MAX_SIZE 4096

static size_t valid_size(const void *theirs, size_t first_size)
{
	size_t size = theirs ? *(const size_t *)theirs : 0;

	return size >= first_size && size <= MAX_SIZE ? size : 0;
}

int sized_read(void *ours, size_t our_size, const void *theirs, size_t first_size)
{
	size_t size = valid_size(theirs, first_size);

	if (!size)
		return -EINVAL;
	for (size_t i = our_size; i < size; i++)
		if (((const char *)theirs)[i])
			return -ENOTSUP;
	memset(ours, 0, our_size);
	memcpy(ours, theirs, size < our_size ? size : our_size);
	return 0;
}

int sized_write(void *theirs, const void *ours, size_t our_size, size_t first_size)
{
	size_t size = valid_size(theirs, first_size);

	if (!size)
		return -EINVAL;
	memset(theirs, 0, size);
	memcpy(theirs, ours, size < our_size ? size : our_size);
	*(size_t *)theirs = size;
	return 0;
}

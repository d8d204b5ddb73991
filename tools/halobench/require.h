/* SPDX-License-Identifier: BSD-2-Clause */
/* halobench changes nothing on the host, so when it cannot have its memory it says so and exits. */
#pragma once

#include "common/log.h"

#include <string.h>

/* `result` is a negative errno if `action` failed. */
static inline void require(long result, const char *action)
{
	if (result >= 0)
		return;
	log_error("cannot %s: %s", action, strerror(-result));
	exit(EXIT_FAILURE);
}

/* A zeroed array. */
static inline void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	require(memory ? 0 : -ENOMEM, "go on");
	return memory;
}

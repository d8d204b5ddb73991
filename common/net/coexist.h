/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What lbd and tcshape cannot do together on one interface, in words that both use, so that
 * whichever starts second can say so.
 */
#pragma once

#include "common/log.h"

#include <stdint.h>

/*
 * lbd binds an array of this name to its ingress program, whose one value has these bits. It
 * outlives the process, so this is a stored format.
 */
#define COEXIST_MAP_NAME "lbd_traits"

enum coexist_trait {
	COEXIST_XDP = 1,
	COEXIST_DSR = 2, /* with a backend on another host */
};

typedef void coexist_say_fn(void *context, enum log_level level, const char *interface,
			    const char *text);

/* Says what follows for an interface that has both limits and an lbd with these traits. */
void coexist_review(const char *interface, uint32_t traits, coexist_say_fn *say, void *context);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Which placed guests must go back to the kernel's scheduler now, so that none waits for CPU. */
#pragma once

#include "decide/node_usage.h"

enum relief {
	RELIEF_NONE,
	RELIEF_CROWDED, /* more load is tied to its node than the cores can take */
	RELIEF_STALLED, /* it waits although the load seems to fit, and other nodes have idle CPUs
			 */
};

/* Fills a zeroed entry for each guest of the snapshot. */
void relief_choose(const struct node_usage *usage, enum relief *reliefs);

/* SPDX-License-Identifier: BSD-2-Clause */
/* When a run of check results changes a backend's state. Pure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct rise_fall {
	bool up;
	uint32_t streak; /* results in a row that contradict `up` */
};

struct rise_fall rise_fall_next(struct rise_fall state, bool passed, uint32_t rise, uint32_t fall);

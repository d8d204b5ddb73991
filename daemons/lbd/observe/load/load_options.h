/* SPDX-License-Identifier: BSD-2-Clause */
/* The defaults of load polling. */
#pragma once

#include <stdbool.h>

#include "observe/load/load.h"

/* Fills in the defaults, and clears what the version of SNMP does not use. */
void load_options_complete(struct load_options *complete, const struct load_options *given);

bool load_options_equal(const struct load_options *a, const struct load_options *b);

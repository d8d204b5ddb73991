/* SPDX-License-Identifier: BSD-2-Clause */
/* How the terms of a plan's classes become the numbers by which the programs work. */
#pragma once

#include "decide/plan.h"

/* The values of the map `classes`, `count` of them, for the caller to free. NULL without memory. */
struct shape_class *limits_encode(const struct plan *plan, uint32_t count);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns a seat into a pin for each of a guest's threads. Pure. */
#pragma once

#include "observe/definition.h"
#include "decide/model.h"

struct layout {
	struct seat seat;
	struct cpuset usable;
	double emulator_share; /* of the home's cores, kept for all but vCPU threads; 0 for none */
};

/* Fills an empty pinning. Returns -ENOSPC if the seat's home has no usable CPU. */
int layout_pins(const struct topology *topology, const struct layout *layout,
		const struct definition *definition, struct pinning *pinning, struct error *error);

/* The node of each virtual NUMA cell: the home takes as many as it can, then the next nearest. */
void layout_cells(const struct topology *topology, const struct layout *layout,
		  const struct definition *definition, int *nodes);

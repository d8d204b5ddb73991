/* SPDX-License-Identifier: BSD-2-Clause */
/* The suite's other programs on lbd's interfaces: what they must know of lbd, and lbd of them. */
#pragma once

#include "act/datapath.h"
#include "observe/network.h"

/*
 * Leaves word of this config for a tcshape that starts later, and logs what it cannot do beside the
 * programs that are there already.
 */
void coexist_sync(const struct datapath *datapath, const struct config *config,
		  const struct network *network);

/* SPDX-License-Identifier: BSD-2-Clause */
/* The suite's other programs on lbd's interfaces: what they must know of lbd, and lbd of them. */
#pragma once

#include "datapath.h"
#include "network.h"

/* Leaves word of this config for a tcshape that starts later. */
void company_inform(const struct datapath *datapath, const struct config *config,
		    const struct network *network);

/* Logs what this config cannot do beside the programs that are there already. */
void company_warn(const struct config *config, const struct network *network);

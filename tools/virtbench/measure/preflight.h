/* SPDX-License-Identifier: BSD-2-Clause */
/* Looks at both sides before anything is measured. */
#pragma once

#include "measure/testbed.h"

/*
 * Records what the two sides are, and narrows *selected to the probes that can run. A probe that
 * lacks a disk, memory or an address is skipped with a note, unless it was asked for. One that
 * lacks a tool is an error, which names everything to install.
 */
int preflight(const struct testbed *testbed, unsigned int *selected, struct results *results,
	      struct error *error);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether a config can work on this host, and what to change if it cannot. Changes nothing. */
#pragma once

#include "observe/network.h"

int preflight_check(const struct config *config, const struct network *network,
		    struct error *error);

/* Logs what may work, but often does not. */
void preflight_warn(const struct config *config, const struct network *network);

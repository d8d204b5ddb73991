/* SPDX-License-Identifier: BSD-2-Clause */
/* Enters the connections of IPVS's table as copies, where the config has their backends. */
#pragma once

#include "act/sync.h"

/* Counts the outcome in results[]. Fails only for a line that is not of such a table. */
int ipvs_import_line(const struct registry *registry, struct sync *sync, const char *line,
		     uint64_t results[SYNC_RESULTS], struct error *error);

/* Imports the table of IPVS on this host, if it has one. Returns how many entries were accepted. */
uint64_t ipvs_import_own(const struct registry *registry, struct sync *sync,
			 const struct datapath *datapath);

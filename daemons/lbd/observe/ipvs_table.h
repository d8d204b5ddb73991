/* SPDX-License-Identifier: BSD-2-Clause */
/* IPVS's connection table, as /proc shows it. IPVS never announces a connection that is idle. */
#pragma once

#include "observe/sync_wire.h"

#define IPVS_TABLE_PATH "/proc/net/ip_vs_conn"
#define IPVS_TABLE_LINE_MAX 1024

/*
 * Returns 1 for an entry, whose `forward` the table does not tell; 0 for a heading or a blank line;
 * -ENOTSUP for an entry that lbd has no use for; or -EINVAL with the error set.
 */
int ipvs_table_parse(const char *line, struct sync_entry *entry, struct error *error);

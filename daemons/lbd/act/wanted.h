/* SPDX-License-Identifier: BSD-2-Clause */
/* What lb_endpoints, lb_ranges or lb_access is to hold, and making it so under traffic. */
#pragma once

#include "act/tables.h"

#include <vnf/table.h>

DEFINE_CLEANUP(struct vnf_table *, vnf_table_destroy)

/* An empty table of such keys and values, with room for `count`. */
int wanted_create(size_t count, struct vnf_table **wanted);
/* Makes a map hold just the wanted entries. It adds before it removes, so none is ever missing. */
int wanted_apply(struct vnf_table *wanted, int fd);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Grows the flow table under traffic: see bpf/lb/places.h. */
#pragma once

#include "act/tables.h"

/* Maps the extents that an earlier lbd added. Needs CAP_SYS_ADMIN. */
int extents_adopt(struct tables *tables);
void extents_unmap(struct tables *tables);

/* Makes room for `max_flows`. If there is too little, the table at least doubles. */
int extents_grow(struct tables *tables, uint32_t max_flows, struct error *error);
/* Gives each slot a tally, from now on: see bpf/lb/log.h. */
int extents_add_tallies(struct tables *tables, struct error *error);

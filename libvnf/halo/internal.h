/* SPDX-License-Identifier: BSD-2-Clause */
/* The client's side of HALO: what a core and the interconnect would do. */
#pragma once

#include <vnf/halo.h>

#include "halo/backend.h"

struct vnf_halo_line {
	struct vnf_halo *halo;
	uint32_t first_result;
	bool taken;
} HALO_OWN_LINE;

struct vnf_halo_table {
	struct vnf_halo *halo;
	struct vnf_table *table;
	uint32_t index;
	uint32_t engine;
	/* Threads update these three without a lock. A lost count only lengthens a window. */
	uint32_t window_lookups;
	uint32_t active_flows;
	bool in_software;
} HALO_OWN_LINE;

struct vnf_halo {
	struct halo_backend *backend;
	struct halo_shared *shared;
	struct vnf_halo_options options; /* with the defaults filled in, and no `cpus` */
	unsigned int forks;		 /* that lay behind the process which created it */
	uint64_t busy_waits HALO_OWN_LINE;
	uint64_t writer_waits;
	struct vnf_halo_table *tables[HALO_MAX_TABLES];
	uint16_t result_tables[HALO_RESULTS]; /* the table of each result's latest query */
	/* The first VNF_HALO_MAX_LINES are for callers. Blocking lookups borrow the rest. */
	struct vnf_halo_line lines[HALO_LINES];
};

/* One step of a wait for another thread: spins at first, then naps. Start with `*turns` at 0. */
void halo_pause(unsigned int *turns);

/* Waits until no query for the table is in flight. */
void halo_drain(const struct vnf_halo_table *attached);

/* Linear counting: how many flows leave a flow register with these bits set. */
uint32_t halo_estimate_flows(uint32_t bits);

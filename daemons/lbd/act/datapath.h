/* SPDX-License-Identifier: BSD-2-Clause */
/* The loaded eBPF programs and their tables. Freeing this leaves attached programs running. */
#pragma once

#include "act/tables.h"

struct datapath {
	struct tables tables;
	int ingress_fd, egress_fd, xdp_fd; /* xdp_fd is negative unless it was asked for */
	int ring_fd, tap_map_fd;
	int coexist_fd; /* see common/net/coexist.h */
	bool adopted;	/* the tables are an earlier lbd's */

	struct lb_bpf *skeleton;
};

/* Takes over the tables of the program with the id `earlier`, or makes empty ones if that is 0. */
struct datapath *datapath_load(uint32_t max_flows, bool with_xdp, uint32_t earlier,
			       struct error *error);
/* Brings adopted tables to the present layout. Call it once no earlier program is attached. */
void datapath_migrate(struct datapath *datapath);
void datapath_free(struct datapath *datapath);
DEFINE_CLEANUP(struct datapath *, datapath_free)

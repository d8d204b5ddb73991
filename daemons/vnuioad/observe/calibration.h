/* SPDX-License-Identifier: BSD-2-Clause */
/* Distances between nodes as measured, in place of the firmware's. */
#pragma once

#include "common/virt/topology.h"

#define CALIBRATION_VERSION 1

/* The time of a load by one node's CPU from another's memory; 0 if either is lacking. */
struct calibration {
	double latency_ns[TOPOLOGY_NODES_MAX][TOPOLOGY_NODES_MAX];
};

/* Chases pointers through `bytes` of each node's memory. Pins the calling thread as it goes. */
int calibration_measure(const struct topology *topology, size_t bytes,
			struct calibration *calibration, struct error *error);
/* Scales the latencies as the firmware does, to 10 for the nearest. Unmeasured ones stay. */
void calibration_scale(const struct calibration *calibration, struct topology *topology);

int calibration_save(const char *path, const struct topology *topology,
		     const struct calibration *calibration, struct error *error);
/* Returns 1 if it used the file, and 0 if there is none, or it is for other nodes. */
int calibration_apply(const char *path, struct topology *topology, struct error *error);

/* SPDX-License-Identifier: BSD-2-Clause */
/* dpid's pipeline in the kernel: loading it, and the part of the config that it enforces alone. */
#pragma once

#include "config/config.h"

struct datapath {
	struct vnf_pipeline *pipeline;
	bool resumed; /* from an earlier process */
	bool can_hold;
	size_t max_wildcards;
};

/* Takes over what an earlier dpid left, if it can. `reloads` says that the rules may change. */
int datapath_load(struct datapath *datapath, const struct config *config, uint32_t queues,
		  bool reloads, struct error *error);
/* Fails if it could not enforce this config. */
int datapath_check(const struct datapath *datapath, const struct config *config,
		   struct error *error);
/* Sets the holding, and the rules on addresses and ports. */
void datapath_apply(const struct datapath *datapath, const struct config *config);

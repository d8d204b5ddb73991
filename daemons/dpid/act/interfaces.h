/* SPDX-License-Identifier: BSD-2-Clause */
/* The interfaces that dpid watches. This needs CAP_NET_ADMIN. */
#pragma once

#include "config/config.h"

struct interfaces {
	struct vnf_pipeline *pipeline;
	struct interface_list attached;
	int faults[CONFIG_MAX_INTERFACES], tap_fault; /* as last logged */
};

/* Attaches to these, and detaches from all others. A failure changes nothing. */
int interfaces_move_to(struct interfaces *interfaces, const struct interface_list *wanted,
		       struct error *error);

/* Puts the hooks and the tap back in order, and logs what it finds. */
void interfaces_repair(struct interfaces *interfaces);

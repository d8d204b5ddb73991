/* SPDX-License-Identifier: BSD-2-Clause */
/* The interfaces that dpid watches. This needs CAP_NET_ADMIN. */
#pragma once

#include "config/config.h"

struct interfaces {
	struct vnf_pipeline *pipeline;
	struct interface_list attached;
};

/* Attaches to these, and detaches from all others. A failure changes nothing. */
int interfaces_move_to(struct interfaces *interfaces, const struct interface_list *wanted,
		       struct error *error);

/* Puts the tap and the hooks back in order, as far as it can. Logs what it has mended. */
int interfaces_repair(const struct interfaces *interfaces, struct error *error);

/* SPDX-License-Identifier: BSD-2-Clause */
/* What the administrator sets, by flags and in tcshape.conf, beside the file of peers. */
#pragma once

#include "config/peers.h"
#include "common/net/address.h"

#define POLICY_PATH "/etc/vnfkit/tcshape.conf"

/* What becomes of a default rate on an unnamed interface that only the default route led to. */
enum uplink_rule {
	UPLINK_REFUSE,
	UPLINK_WITHHOLD, /* unless it is in force there already */
	UPLINK_ALLOW,
};

enum exit_rule {
	EXIT_RESET,
	EXIT_KEEP,
};

struct policy {
	uint64_t default_bps; /* 0 for none, as for max_bps */
	uint64_t max_bps;
	char device[IF_NAMESIZE];
	struct shape_flags flags; /* those of the above that flags or -c gave */
	struct endpoint metrics;  /* port 0 for none */
	enum exit_rule on_exit;

	enum uplink_rule uplink;
	bool device_may_wait;
	bool force;
	bool dry_run;
};

/* Reads a config file; with NULL, POLICY_PATH if it exists. Sets no field after `on_exit`. */
int policy_load(const char *path, struct policy *policy, struct error *error);

/* Lets flags override the file. */
void policy_take_flags(struct policy *policy, const struct shape_flags *flags);

/* The limit of a peer that asks for `bps`; 0 for none. */
uint64_t policy_rate(const struct policy *policy, uint64_t bps);

/* Warns about each peer that does not get a rate that the file states. */
void policy_review(const struct policy *policy, const struct peers *peers,
		   struct diagnostics *notes);

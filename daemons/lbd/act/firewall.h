/* SPDX-License-Identifier: BSD-2-Clause */
/* lbd's half of bpf/lb/firewall.h: follows the host's firewall, and keeps the way through it. */
#pragma once

#include "act/datapath.h"
#include "act/nft_tally.h"
#include "act/nftables.h"
#include "act/registry.h"
#include "act/slow_way.h"

/* Starts zeroed. */
struct firewall {
	struct lb_state *state;
	int slow_fd;
	struct netlink *netfilter, *monitor; /* NULL while lbd has only bypassed the firewall */
	struct nftables tables;
	struct nft_tallies tallies;
	bool stale; /* the tables may lag behind the config, the network or IPsec */

	struct ruleset of_nftables;
	bool changed;		       /* since that was read */
	struct netlink *ipsec_monitor; /* or NULL */
	bool ipsec_changed;
	struct slow_causes causes;
	struct slow_way slow_way;
	struct error obstacle; /* what not even that can do, or empty */
	bool rules_changed;    /* since the causes were read */
	uint64_t next_survey_ns, next_rules_ns;
	/* A firewall that is being reloaded is gone for a moment, so it counts a while longer. */
	uint64_t filters_until_ns, ufw_until_ns, marks_until_ns;
	bool claims; /* see network_claim() */
};

/* The monitor becomes readable when anything in nftables changes. */
int firewall_open(struct firewall *firewall, struct error *error);
void firewall_close(struct firewall *firewall);

/* Before the datapath is given a service. */
void firewall_start(struct firewall *firewall, const struct datapath *datapath);

/* Makes lbd's tables and its device for route lookups. After a failure they are stale. */
int firewall_sync(struct firewall *firewall, const struct config *config,
		  const struct network *network, struct error *error);

/* Fails if the host does something to a service's traffic that lbd cannot follow. */
int firewall_check(struct firewall *firewall, const struct config *config, struct error *error);

/* Reads the monitor. Returns whether lbd's tables must be put back. */
bool firewall_notice(struct firewall *firewall);

/*
 * Looks at the firewall, and if there is none, lets the datapath skip it for the next half second.
 * Returns whether lbd's routes or tables must follow a change.
 */
bool firewall_survey(struct firewall *firewall);

/* Counts as dropped what went to the firewall before the last call, and has not come back. */
void firewall_count_drops(const struct registry *registry);

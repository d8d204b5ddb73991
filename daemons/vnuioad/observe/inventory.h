/* SPDX-License-Identifier: BSD-2-Clause */
/* The host and its guests, sampled into snapshots. It never calls libvirt. One thread only. */
#pragma once

#include "observe/counters.h"
#include "observe/domain_info.h"
#include "observe/load.h"
#include "observe/cpu_usage.h"
#include "observe/uplink.h"

struct guest {
	char uuid[VIR_UUID_STRING_BUFLEN];
	struct domain_info *facts; /* NULL until it has been read */
	struct guest_state state;
	struct verdict verdict;

	struct cpu_usage *meter;
	struct counters *counters;
	bool counters_tried;
	struct port_rate *rates; /* one for each port */
	unsigned int samples;
	bool process_gone;
	double vcpu_cores;
	struct uplinks nics;
	double nic_shares[NODES_MAX]; /* where its traffic goes, or would if it had any */

	/* The daemon's notes. Times are 0 for never. */
	uint64_t read_due_ns, reserved_until_ns, rest_until_ns, acted_ns;
	unsigned int generation; /* facts from an earlier one are out of date */
	unsigned int failures;
	bool reading, read_while_quiet, unreadable, needs_reservation;
	struct cpuset
		layout_checked;	    /* the usable CPUs with which its pins were last found right */
	struct seat pretended_seat; /* by a dry run */
	nodemask pretended_bound;
	char last_action[1024];
};

struct inventory {
	const struct config *config;
	struct site site;
	bool calibrated;
	struct counter_kind *counter_kind; /* NULL if the host has no counters */
	struct error no_counters;	   /* then, why */
	bool pretends;			   /* whether pretended seats count */

	struct guest **guests; /* by name */
	size_t count;
	struct snapshot snapshot; /* its guests are in the same order, as of the last sample */
	struct cpuset usable;	  /* the shared CPUs, less those that guests have pinned */
	struct network network;
	struct load load;
	uint64_t sampled_ns;
};

/* Reads the machine at `root`. Both arguments must outlive the fleet. */
struct inventory *inventory_new(const struct config *config, const char *root, struct error *error);
void inventory_free(struct inventory *fleet);
DEFINE_CLEANUP(struct inventory *, inventory_free)

/* Switches to another configuration, or on failure changes nothing. */
int inventory_configure(struct inventory *fleet, const struct config *config, struct error *error);

/* By UUID or name. */
struct guest *inventory_find(const struct inventory *fleet, const char *key);
/* Returns the guest that has the UUID, making it if need be; NULL for lack of memory. */
struct guest *inventory_add(struct inventory *fleet, const char *uuid);
void inventory_remove(struct inventory *fleet, struct guest *guest);
/* Takes over the facts. */
void inventory_set_facts(struct inventory *fleet, struct guest *guest, struct domain_info *facts);

/* Brings every guest's state, and the snapshot, up to date. */
int inventory_sample(struct inventory *fleet, uint64_t now_ns, struct error *error);

/* The best seat with room for a guest that has yet to start, by where its traffic will go. */
struct seat inventory_seat_for_start(const struct inventory *fleet, const struct guest *guest,
				     bool beside_nic_only);

const char *guest_name(const struct guest *guest);

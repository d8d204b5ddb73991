/* SPDX-License-Identifier: BSD-2-Clause */
/* The host and its guests, sampled into snapshots. It never calls libvirt. One thread only. */
#pragma once

#include "observe/counters.h"
#include "observe/domain_info.h"
#include "observe/host.h"
#include "observe/cpu_usage.h"
#include "observe/uplink.h"

/* What is measured of a guest at each sample, beyond what the policy sees. */
struct observation {
	struct cpu_usage *cpu_usage;
	struct counters *counters;
	bool counters_tried;
	struct port_rate *rates; /* one for each port */
	uint64_t samples;
	bool process_gone;
	double vcpu_cores;
	struct uplinks nics;
	double nic_shares[NODES_MAX]; /* where its traffic goes, or would if it had any */
};

/* When the daemon next reads a guest or acts on it. Times are 0 for never. */
struct timers {
	uint64_t read_due_ns, reserved_until_ns, backoff_until_ns, acted_ns;
	uint64_t read_ns, outline_due_ns, memory_refused_until_ns;
	unsigned int generation; /* info from an earlier one is out of date */
	unsigned int failures;
	bool reading, read_while_quiet, needs_reservation;
	struct cpuset checked_with; /* the usable CPUs with which its pins were last found right */
};

struct guest {
	char uuid[VIR_UUID_STRING_BUFLEN];   /* or the key of a plain process */
	char name[DEFINITION_NAME_MAX + 16]; /* unlike any other guest's */
	struct domain_info *info;	     /* NULL until it has been read */
	bool unreadable;		     /* the last reading failed */
	struct observation seen;
	struct guest_state state;
	struct decision decision; /* the last one, about `state` */
	struct timers timers;
	char last_action[1024];
};

struct inventory {
	const struct config *config;
	struct host host;
	bool calibrated;
	bool has_counters;
	struct counter_kind counter_kind;
	struct error no_counters; /* why, if it has none */
	bool dry_run;		  /* placements and bindings are as the daemon pretends */

	struct guest **guests; /* by name */
	size_t count;
	struct snapshot snapshot; /* its guests are in the same order, as of the last sample */
	struct network network;
	struct load load;
	uint64_t sampled_ns;
};

/* Reads the machine at `root`. Both arguments must outlive the inventory. */
struct inventory *inventory_new(const struct config *config, const char *root, struct error *error);
void inventory_free(struct inventory *inventory);
DEFINE_CLEANUP(struct inventory *, inventory_free)

/* Switches to another configuration, or on failure changes nothing. */
int inventory_configure(struct inventory *inventory, const struct config *config,
			struct error *error);

/* By UUID or name. */
struct guest *inventory_find(const struct inventory *inventory, const char *key);
/* Returns the guest that has the UUID, making it if need be; NULL for lack of memory. */
struct guest *inventory_add(struct inventory *inventory, const char *uuid);
void inventory_remove(struct inventory *inventory, struct guest *guest);
/* Takes over `info`. */
void inventory_set_info(struct inventory *inventory, struct guest *guest, struct domain_info *info);

/* Brings every guest's state, and the snapshot, up to date. */
int inventory_sample(struct inventory *inventory, uint64_t now_ns, struct error *error);

/* The best placement with room for a guest that has yet to start, by where its traffic will go. */
struct placement inventory_plan_start(const struct inventory *inventory, const struct guest *guest,
				      bool beside_nic_only);

const char *guest_name(const struct guest *guest);

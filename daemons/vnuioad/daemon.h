/* SPDX-License-Identifier: BSD-2-Clause */
/* The daemon's state, which belongs to the event loop's thread. */
#pragma once

#include "observe/hypervisor.h"
#include "observe/inventory.h"
#include "decide/explain.h"
#include "common/daemon/daemon.h"

struct placer {
	struct daemon *daemon;
	const char *config_path; /* NULL for the default */
	const char *root;	 /* "" for this machine */
	struct config *config;
	struct inventory *inventory;
	bool dry_run;
	bool processes; /* the guests are plain QEMU processes, and libvirt is not used */
	bool idle;	/* the host has one node */
	bool working;	/* it has the lock, and its workers run */
	bool paused;	/* by `vnuioad restore`, until a reload */
	bool settled;	/* the guests that ran at its start have been read */

	struct workers workers;
	struct hypervisor hypervisor;

	unsigned int acting; /* actions under way */
	bool moving_pages;
	atomic_bool cancel_pages; /* ends that move */
	uint64_t actions[ACTION_COUNT], failures[ACTION_COUNT];
	uint64_t samples, sample_ns, decision_ns; /* sums */
};

/* Its life, as struct daemon_type has it. */
int placer_start(void *placer, struct daemon *daemon, struct error *error);
int placer_reload(void *placer, struct error *error);
int placer_stop(void *placer, enum daemon_end end, struct error *error);

/* Fails if the configuration asks for what its source of guests cannot do. */
int placer_check_source(const struct config *config, struct error *error);
/* Whether guests can be read. Without libvirt, its guests can still be released. */
bool placer_is_connected(const struct placer *placer);

/* dispatch.c: what is handed to the workers. */
/* Reads the guest if that is due, or if its outline has changed. */
void dispatch_read(struct placer *placer, struct guest *guest, uint64_t now_ns);
/* Starts the decision's action, or else whatever keeps the guest's pins as they should be. */
void dispatch_action(struct placer *placer, struct guest *guest);

/* repair.c: why the guest needs an action that the policy knows nothing of, or NULL. */
struct order;
const char *repair_find(const struct host *host, struct guest *guest, struct order *order);

/* report/control.c: the daemon's side of the subcommands. */
extern const struct daemon_command control_commands[];

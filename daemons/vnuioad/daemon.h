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
	bool idle;    /* the host has one node */
	bool paused;  /* by `vnuioad restore`, until a reload */
	bool settled; /* the guests that ran at its start have been read */

	struct workers workers;
	struct hypervisor hypervisor;

	unsigned int acting; /* actions under way */
	uint64_t actions[ACTION_COUNT], failures[ACTION_COUNT];
	uint64_t samples, sample_ns, decision_ns; /* sums */
};

/* Its life, as struct daemon_type has it. */
int placer_start(void *placer, struct daemon *daemon, struct error *error);
int placer_reload(void *placer, struct error *error);
int placer_stop(void *placer, enum daemon_end end, struct error *error);

/* dispatch.c: what is handed to the workers, while libvirt is connected. */
void dispatch_read(struct placer *placer, struct guest *guest);
/* Starts the decision's action, or else whatever keeps the guest's pins as they should be. */
void dispatch_action(struct placer *placer, struct guest *guest);

/* report/control.c: the daemon's side of the subcommands. */
extern const struct daemon_command control_commands[];

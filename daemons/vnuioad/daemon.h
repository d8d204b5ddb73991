/* SPDX-License-Identifier: BSD-2-Clause */
/* The daemon's state, which belongs to the event loop's thread. */
#pragma once

#include "observe/hypervisor.h"
#include "observe/inventory.h"
#include "decide/explain.h"
#include "common/daemon/control.h"
#include "common/daemon/loop.h"
#include "common/report/metrics.h"

struct placer {
	const char *config_path; /* NULL for the default */
	struct config *config;
	struct inventory *fleet;
	bool dry_run;
	bool idle;    /* the host has one node */
	bool paused;  /* by `vnuioad restore`, until a reload */
	bool settled; /* the guests that ran at its start have been read */
	bool sampling_failed;

	struct loop *loop;
	struct event *timer;
	struct workers *workers;
	struct hypervisor *hypervisor;
	struct control *control;
	struct metrics *metrics;

	unsigned int acting; /* actions under way */
	uint64_t actions[ACTION_COUNT], failures[ACTION_COUNT];
	uint64_t samples, sample_ns, decision_ns; /* sums */
};

/* Runs until it is told to stop, then puts back every placement. `root` is "" for this machine. */
int daemon_run(const char *config_path, const char *root, bool dry_run, struct error *error);

/* dispatch.c: what is handed to the workers. */
void dispatch_read(struct placer *daemon, virConnectPtr connection, struct guest *guest);
/* Starts the verdict's action, or else whatever keeps the guest's pins as they should be. */
void dispatch_action(struct placer *daemon, virConnectPtr connection, struct guest *guest);

/* report.c */
struct judgement report_judgement(const struct placer *daemon, const struct guest *guest);
json_t *report_status(void *daemon, const json_t *request, struct error *error);
json_t *report_explain(void *daemon, const json_t *request, struct error *error);
/* exporter.c */
void exporter_collect(void *daemon, struct evbuffer *out);

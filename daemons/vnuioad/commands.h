/* SPDX-License-Identifier: BSD-2-Clause */
/* The subcommands. Each takes a struct options, and returns the exit status. */
#pragma once

#include "config/config.h"
#include "common/daemon/client.h"

struct options {
	const char *config, *root, *duration;
	bool dry_run, json, undo;
};

int command_status(void *options, char **arguments);
int command_explain(void *options, char **arguments);
int command_reload(void *options, char **arguments);
int command_restore(void *options, char **arguments);
int command_record(void *options, char **arguments);
int command_topology(void *options, char **arguments);
int command_calibrate(void *options, char **arguments);
int command_place(void *options, char **arguments);
int command_simulate(void *options, char **arguments);
int command_hook(void *options, char **arguments);

#define VNUIOAD(options) \
	(&(struct client){ "vnuioad", CONFIG_PATH, (options)->config, .json = (options)->json })

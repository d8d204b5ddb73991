/* SPDX-License-Identifier: BSD-2-Clause */
/* The subcommands. Each returns the exit status. */
#pragma once

#include "config/config.h"
#include "common/daemon/client.h"

struct options {
	const char *config, *root, *duration;
	bool dry_run, json, undo;
};

int command_status(struct options *options, char **arguments);
int command_explain(struct options *options, char **arguments);
int command_reload(struct options *options, char **arguments);
int command_restore(struct options *options, char **arguments);
int command_record(struct options *options, char **arguments);
int command_topology(struct options *options, char **arguments);
int command_calibrate(struct options *options, char **arguments);
int command_place(struct options *options, char **arguments);
int command_simulate(struct options *options, char **arguments);
int command_hook(struct options *options, char **arguments);

#define VNUIOAD(options) \
	(&(struct client){ "vnuioad", CONFIG_PATH, (options)->config, .json = (options)->json })

/* SPDX-License-Identifier: BSD-2-Clause */
/* The subcommands. Each takes a struct options, and returns the exit status. */
#pragma once

#include "common/report/json.h"

#include <stdbool.h>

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

/* Sends a request, which it takes over, to the daemon. Logs a failure, and then returns NULL. */
json_t *client_ask(const struct options *options, json_t *request);

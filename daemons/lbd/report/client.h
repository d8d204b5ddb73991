/* SPDX-License-Identifier: BSD-2-Clause */
/* The subcommands that ask a running lbd, or only read a file. Each returns the exit status. */
#pragma once

#include <stdbool.h>

struct options {
	const char *config; /* NULL unless it was given */
	const char *timeout, *client;
	bool json, check, all, wait;
};

int command_check(struct options *options, char **arguments);
int command_status(struct options *options, char **arguments);
int command_flows(struct options *options, char **arguments);
int command_kill(struct options *options, char **arguments);
int command_reload(struct options *options, char **arguments);
int command_drain(struct options *options, char **arguments);
int command_enable(struct options *options, char **arguments);

/* SPDX-License-Identifier: BSD-2-Clause */
/* The subcommands that ask a running lbd, or only read a file. Each returns the exit status. */
#pragma once

#include <stdbool.h>

struct options {
	const char *config; /* NULL unless it was given */
	const char *timeout;
	bool json, check, all, wait;
};

/* Each is given the struct options. */
int command_check(void *options, char **arguments);
int command_status(void *options, char **arguments);
int command_flows(void *options, char **arguments);
int command_reload(void *options, char **arguments);
int command_drain(void *options, char **arguments);
int command_enable(void *options, char **arguments);

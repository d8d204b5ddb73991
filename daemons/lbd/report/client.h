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
int client_check(void *options, char **arguments);
int client_status(void *options, char **arguments);
int client_flows(void *options, char **arguments);
int client_reload(void *options, char **arguments);
int client_drain(void *options, char **arguments);
int client_enable(void *options, char **arguments);

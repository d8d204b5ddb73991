/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The subcommands' side of the control socket. They find it even while the daemon's file is faulty.
 * Each function takes over the reference to its request.
 */
#pragma once

#include "common/error.h"
#include "common/report/json.h"

#include <stdbool.h>

struct client {
	const char *program;
	const char *default_config; /* or NULL */
	const char *config;	    /* as given, or NULL */
	const char *control;	    /* as given, or NULL */
	bool json;
};

#define CLIENT_REQUEST(command) json_pack("{s:s}", "command", command)

/* Returns a reference to the result, or NULL. */
json_t *client_call(const struct client *client, json_t *request, struct error *error);
/* The same, but it logs a failure. */
json_t *client_ask(const struct client *client, json_t *request);
/* Sends the request and leaves. A daemon that is absent or hung misses it. */
void client_tell(const struct client *client, json_t *request);

/* These return the exit status. `print` writes the result for people, and fails with < 0. */
int client_show(const struct client *client, json_t *request, int (*print)(const json_t *result));
int client_reload(const struct client *client);

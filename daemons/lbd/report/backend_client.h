/* SPDX-License-Identifier: BSD-2-Clause */
/* The subcommands that change a running lbd's backends. Each returns the exit status. */
#pragma once

#include "report/options.h"
#include "common/report/json.h"

int command_drain(struct options *options, char **arguments);
int command_enable(struct options *options, char **arguments);
int command_add(struct options *options, char **arguments);
int command_remove(struct options *options, char **arguments);
int command_weight(struct options *options, char **arguments);
int command_revert(struct options *options, char **arguments);
int command_reload(struct options *options, char **arguments);

/* Prints the tables of a status's "names" and "changes", where it has any. */
int backend_client_print_status(const json_t *status);

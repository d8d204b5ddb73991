/* SPDX-License-Identifier: BSD-2-Clause */
/* The subcommands that talk to a running daemon. Each returns the exit status. */
#pragma once

int command_status(void *options, char **arguments);
int command_top(void *options, char **arguments);
int command_reload(void *options, char **arguments);

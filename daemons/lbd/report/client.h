/* SPDX-License-Identifier: BSD-2-Clause */
/* The subcommands that ask a running lbd, or only read a file. Each returns the exit status. */
#pragma once

#include "report/options.h"

int command_check(struct options *options, char **arguments);
int command_status(struct options *options, char **arguments);
int command_flows(struct options *options, char **arguments);
int command_kill(struct options *options, char **arguments);

/* SPDX-License-Identifier: BSD-2-Clause */
/* What the command line runs. */
#pragma once

#include "config/config.h"

/* These ask a running daemon. Each returns the exit status. */
int command_status(struct options *options, char **arguments);
int command_top(struct options *options, char **arguments);
int command_reload(struct options *options, char **arguments);

/* dpid -r. After an error in the middle of the file, the flows so far have been reported. */
int capture_run(const struct options *options, struct config *config, struct error *error);
/* dpid -i. Frees the config, and returns the exit status. */
int dpid_run(const struct options *options, struct config *config);

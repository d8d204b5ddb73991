/* SPDX-License-Identifier: BSD-2-Clause */
/* The daemon's side of the subcommands. */
#pragma once

#include "balancer.h"
#include "support/control.h"

struct control *commands_listen(struct balancer *balancer, const char *path, struct error *error);

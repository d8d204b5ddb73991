/* SPDX-License-Identifier: BSD-2-Clause */
/* The daemon's side of the subcommands. */
#pragma once

#include "daemon.h"
#include "common/daemon/control.h"

struct control *balancer_listen(struct balancer *balancer, const char *path, struct error *error);

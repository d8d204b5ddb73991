/* SPDX-License-Identifier: BSD-2-Clause */
/* The control socket's commands that change backends, and the report of them and of DNS. */
#pragma once

#include "report/control.h"

/* Each answers with the backend's status. */
command_fn commands_drain, commands_enable, commands_backend;
/* Each answers with "service", "backend", "pending", "fault" and the status of its "backends". */
command_fn commands_add, commands_remove, commands_weight, commands_line;
command_fn commands_revert;
/* Whether a name awaits its first lookup, or a backend from one its first check. */
command_fn commands_settling;

/* status_report(), with "names" and "changes". */
json_t *commands_status(void *balancer);
extern const struct field commands_status_fields[];

/* SPDX-License-Identifier: BSD-2-Clause */
/* `lbd import`: both ends of it. The table goes over the control socket in pages of lines. */
#pragma once

#include "report/options.h"
#include "common/report/json.h"

int command_import(struct options *options, char **arguments);
json_t *control_import(void *balancer, const json_t *request, struct error *error);

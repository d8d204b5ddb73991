/* SPDX-License-Identifier: BSD-2-Clause */
/* What `vnuioad status --json` prints. The tables and the metrics are both made from it. */
#pragma once

#include "common/report/fields.h"

extern const struct field status_fields[], status_node_fields[], status_guest_fields[];

field_format status_format_nodes; /* of an array of node ids */
json_t *status_report(void *placer);

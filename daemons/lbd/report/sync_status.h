/* SPDX-License-Identifier: BSD-2-Clause */
/* The part of the status that is about sync. */
#pragma once

#include "act/sync.h"
#include "common/report/fields.h"

extern const struct field sync_status_fields[];

/* JSON's null if sync is off. */
json_t *sync_status_report(struct sync *sync);
/* One line for people, or nothing if sync is off. */
void sync_status_print(const json_t *report, FILE *out);

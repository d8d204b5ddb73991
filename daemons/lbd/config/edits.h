/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What `lbd add`, `remove` and `weight` have changed. Edits are JSON, so that they are copied,
 * saved and reported as they are: an object with a member for each service, by its name in lower
 * case, which has one for each backend.
 *
 *   {"backend": NAME, "file": LINE, "line": LINE}   the file's line and the one in force; "" for
 * none
 *   {"backend": NAME, "weight": N}                  for an address that DNS gave
 *
 * The first kind holds while the file's line is that one, and the second while DNS gives the
 * address.
 */
#pragma once

#include "config/backends.h"
#include "common/report/json.h"

/* The service's edits, or NULL. */
json_t *edits_of(const json_t *edits, const struct service_config *service);
/* Replaces them, and takes the reference over. NULL or an empty object removes them. */
int edits_replace(json_t *edits, const struct service_config *service, json_t *own);

/* Puts `line` in force in place of the one of its name; with `present` false, none. */
int edits_set_line(json_t *own, const struct service_config *service,
		   const struct backend_config *line, bool present);
int edits_set_weight(json_t *own, const struct backend_config *resolved, uint32_t weight);

/* These two apply a service's edits, which may be NULL, and put those that still hold in `kept`. */
int edits_apply_lines(const json_t *own, const struct service_config *service,
		      struct backend_list *lines, json_t *kept);
int edits_apply_weight(const json_t *own, struct backend_config *resolved, json_t *kept);

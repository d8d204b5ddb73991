/* SPDX-License-Identifier: BSD-2-Clause */
/* Prints a command's results, which it holds as JSON, as that or as a table. */
#pragma once

#include <stdbool.h>

#include "common/error.h"
#include "common/report/json.h"

/* Appends a row, taking over the reference. A NULL row means that memory ran out. */
int timings_add(json_t *rows, json_t *row, struct error *error);

/* Rounded to what a measurement can tell. */
double timings_round_ns(double ns);

/*
 * `fields` names the member of a row for each of the `headings` of columns_new(), and ends with
 * NULL. Returns the exit status.
 */
int timings_print(json_t *rows, bool json, const char *headings, const char *const *fields);

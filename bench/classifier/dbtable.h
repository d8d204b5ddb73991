/* SPDX-License-Identifier: BSD-2-Clause */
/* DBTable (github.com/lavline/DBTable), from a shared library that someone has built of it. */
#pragma once

#include "workload/rules.h"

#define DBTABLE_VARIABLE "VNFKIT_DBTABLE"

struct dbtable;

/*
 * With its default settings, and its own copy of the IPv4 rules and of the solved trace. Returns
 * NULL if DBTABLE_VARIABLE is not set. DBTable prints its statistics, and writes a file of them in
 * the working directory.
 */
struct dbtable *dbtable_create(const struct rule_set *set, const struct trace *trace);

/* Takes NULL. */
void dbtable_destroy(struct dbtable *dbtable);

/* As rules_pass_single() and rules_pass_update(). DBTable has no bulk lookup. */
measure_pass dbtable_pass_single, dbtable_pass_update;

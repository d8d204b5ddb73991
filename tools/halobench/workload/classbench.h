/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * ClassBench's rule and trace files, for IPv4 and IPv6. Blank lines and '#' comments are skipped.
 * An error names the file, the line and the field, and leaves nothing to free.
 */
#pragma once

#include "workload/rules.h"

/* A rule's id is its line in the file, counted from 0. The flags column is ignored. */
int classbench_read_rules(const char *path, struct rule_set *set, struct error *error);

/* Columns after the protocol are ignored. */
int classbench_read_trace(const char *path, struct trace *trace, struct error *error);

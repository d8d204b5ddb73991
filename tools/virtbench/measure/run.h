/* SPDX-License-Identifier: BSD-2-Clause */
/* One run or matrix, from the checks to the guest's release. */
#pragma once

#include "measure/testbed.h"

/*
 * `name` is the domain, or NULL with --host-only. What stopped the measuring is left in
 * results->failure, beside the samples so far; a failure to restore the guest is logged.
 */
int run_measure(const struct settings *settings, const char *name, struct results *results);

/*
 * Records what the two sides are, and narrows *selected to the probes that can run. A probe that
 * lacks a disk, memory or an address is skipped with a note, unless it was asked for. One that
 * lacks a tool is an error, which names everything to install.
 */
int preflight(const struct testbed *testbed, unsigned int *selected, struct results *results,
	      struct error *error);

/* Adds a row for each layout to try. With --cpus, it also confines this process to those. */
int matrix_plan(const struct settings *settings, const struct vm *vm, const struct probe *probe,
		struct results *results, struct error *error);
/* Writes the virsh commands for the best layout so far, if there is one. */
void matrix_conclude(const struct vm *vm, const struct pinning *threads, struct results *results);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Fits a matrix to this host and this guest. */
#pragma once

#include "measure/probes.h"
#include "config/settings.h"
#include "common/virt/pinning.h"
#include "guest/vm.h"

/* Adds a row for each layout to try. With --cpus, it also confines this process to those. */
int matrix_plan(const struct settings *settings, const struct vm *vm, const struct probe *probe,
		struct results *results, struct error *error);

/* Writes the virsh commands for the best layout so far, if there is one. */
void matrix_conclude(const struct vm *vm, const struct pinning *threads, struct results *results);

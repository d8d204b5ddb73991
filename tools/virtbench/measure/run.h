/* SPDX-License-Identifier: BSD-2-Clause */
/* One run or matrix, from the checks to the guest's release. */
#pragma once

#include "config/settings.h"

/*
 * `name` is the domain, or NULL with --host-only. What stopped the measuring is left in
 * results->failure, beside the samples so far; a failure to restore the guest is logged.
 */
int run_measure(const struct settings *settings, const char *name, struct results *results);

/* SPDX-License-Identifier: BSD-2-Clause */
/* What the datapath's counters say is going wrong. */
#pragma once

#include "act/registry.h"

/* Logs each such thing once for each spell of it. */
void warnings_from_counters(struct registry *registry);

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finds the UDP backend whose host is gone, and so sends no ICMP error either. Where a service's
 * backends answer, one that leaves new flows unanswered gets a strike: see bpf/lb/evidence.h.
 */
#pragma once

#include "act/registry.h"

/* Call it several times a second. */
void silence_watch(struct registry *registry, uint64_t now_ns);

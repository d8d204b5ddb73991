/* SPDX-License-Identifier: BSD-2-Clause */
/* Where the host's DNAT and redirect rules lead. One that takes its address from a map is left out.
 */
#pragma once

#include "observe/listeners.h"

#define REDIRECTS_MAX 256

/* Starts zeroed. A zero address stands for any of the host's, and port 0 for any port. */
struct redirects {
	struct endpoint targets[REDIRECTS_MAX];
	size_t count;
};

void redirects_add(struct redirects *redirects, const struct endpoint *target);
/* Notes a target of iptables, if it is of that kind. `port` is the one that its rule is for, or 0.
 */
void redirects_add_target(struct redirects *redirects, bool ipv6, const char *name,
			  unsigned int revision, const void *info, uint16_t port);
bool redirects_equal(const struct redirects *a, const struct redirects *b);
bool redirect_leads_to(const struct endpoint *target, const struct listener *listener);

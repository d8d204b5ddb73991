/* SPDX-License-Identifier: BSD-2-Clause */
/* lbd's half of bpf/lb/slow.h: says whose packets take the slow way. */
#pragma once

#include "bpf/lb/layout.h"
#include "observe/ipsec.h"
#include "observe/network.h"
#include "observe/routing.h"
#include "observe/ruleset.h"

struct slow_causes {
	struct ipsec_policies ipsec;
	struct routing routing;
	struct ruleset_uses uses;
	bool marks;	     /* the firewall may mark the host's own packets */
	bool reflects_marks; /* replies would get the mark of their SYN, and a rule reads marks */
};

/* What the map lb_slow holds. Starts zeroed. */
struct slow_way {
	struct slow_entry {
		struct lb_slow_key key;
		uint32_t tags;
	} *entries;
	size_t count;
	const char *cause; /* the widest, in words; NULL if nothing is slow */
	bool redirects;	   /* a NAT rule may lead to a service */
};

int slow_way_plan(struct slow_way *way, const struct slow_causes *causes,
		  const struct network *network);
/* Puts `way` in force, and swaps it with `in_force`. */
int slow_way_apply(struct slow_way *way, struct slow_way *in_force, int map_fd,
		   struct error *error);
void slow_way_clear(struct slow_way *way);

/* Fails, with the cause, if a service needs what not even the slow way can do. */
int slow_way_check(const struct slow_causes *causes, const struct config *config,
		   const struct network *network, struct error *error);

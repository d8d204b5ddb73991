/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The log of connections. A logged flow has a tally beside its slot. Whoever ends the flow, the
 * datapath or lbd, puts both in a queue, which lbd writes out. Include maps.h or lbd's tables.h
 * first.
 */
#pragma once

#include "bpf/lb/places.h"

LB_INLINE struct lb_tally *lb_tally_at(lb_tables_t t, __u32 number)
{
	return lb_extent_tally_at(t, number / LB_WAYS >> LB_EXTENT_SHIFT,
				  number % (LB_WAYS << LB_EXTENT_SHIFT));
}

/* Returns whether the slot has a tally. */
LB_SHARED int lb_tally_begin(lb_tables_t t, __u32 number)
{
	struct lb_tally *tally = lb_tally_at(t, number);

	if (tally)
		*tally = (struct lb_tally){};
	return tally != NULL;
}

LB_SHARED int lb_tally_explain(lb_tables_t t, __u32 number, __u32 ending)
{
	struct lb_tally *tally = lb_tally_at(t, number);

	if (tally)
		tally->ending = ending;
	return 0;
}

/* Gives the reason for an end that is about to come. */
LB_INLINE void lb_log_explain(lb_tables_t t, __u32 number, const struct lb_flow *flow,
			      enum lb_ending ending)
{
	if (flow->logged)
		lb_tally_explain(t, number, ending);
}

/* Reports a logged flow, once. `ending` stands unless its end was explained. */
LB_SHARED int lb_log_end(lb_tables_t t, __u32 number, const struct lb_flow *flow, __u32 ending,
			 __u64 ended)
{
	struct lb_tally *tally = lb_tally_at(t, number);
	struct lb_annex *annex = lb_annex_at(t, 0);

	/* A copy is its own balancer's to report. */
	if (!tally || !annex || !flow || flow->origin ||
	    __sync_lock_test_and_set(&tally->reported, true))
		return 0;
	tally->ending = tally->ending ?: ending;
	if (!lb_log_push(t, &(struct lb_log_entry){ *flow, *tally, ended }))
		__sync_fetch_and_add(&annex->unlogged, 1);
	return 0;
}

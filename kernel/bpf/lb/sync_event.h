/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What the datapath and lbd agree on about sharing flows. Include flow.h first. */
#pragma once

/*
 * A flow that has packets is reported this often in each of its timeouts. A copy therefore lasts
 * longer than the flow by that part of the timeout.
 */
#define LB_SYNC_RENEWALS 4

struct lb_sync_event {
	struct lb_flow flow;
	__u64 word;
};

/*
 * A flow with an end on this host dies with it. A SYN that has no answer yet is sent again, but
 * under direct return the answer does not pass us.
 */
LB_INLINE bool lb_sync_is_shared(const struct lb_flow *flow, const struct lb_backend *backend,
				 __u64 word)
{
	return !flow->from_host && !flow->lane && backend->reach != LB_REACH_HOST &&
	       (lb_word_state(word) != LB_FLOW_OPENING || !lb_is_tcp(flow, backend) ||
		flow->forward == LB_FORWARD_DSR);
}

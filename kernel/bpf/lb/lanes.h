/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Schedules each datagram by itself. For tc.
 *
 * The first opens a flow as ever, by which the others are admitted. One that is for another backend
 * takes a lane: a further flow of the same tuple, which is found by that backend's id as well. So a
 * sender has one flow to each backend, by which answers come back, however much it sends.
 */
#pragma once

#include "bpf/lb/admit.h"
#include "bpf/lb/related.h"

/* For a packet with LB_CHORE_LANE. If there is no room for a lane, it keeps to its first flow. */
LB_INLINE void lb_change_lane(struct lb_job *job)
{
	struct packet_tuple *tuple = &job->packet.tuple;
	/* lbd has scheduled it, or has cut it up: then it must go where its other fragments do. */
	__u32 id = job->returned ? lb_datagram_backend(&job->packet, job->plan.service)
				 : lb_pick(LB_TABLES, job->plan.service, tuple, job->now);

	if (!id || id == job->plan.backend)
		return;
	tuple->vlan = id;
	if (lb_match_request(job) == LB_MATCH_NONE &&
	    lb_match_service(job, LB_PORT_SERVICE | LB_PORT_RANGE) == LB_MATCH_SERVICE) {
		__u16 first = job->plan.backend;

		job->opening.backend = tuple->vlan;
		if (lb_admit(job))
			job->plan.backend = first;
	}
	tuple->vlan = 0;
}

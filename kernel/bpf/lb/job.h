/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * All that the datapath knows of the packet in hand. It lives in a map, because a chain of calls
 * has only 512 bytes of stack. Whatever is large, or passes from one stage to the next, goes here.
 */
#pragma once

#include "bpf/lb/maps.h"

#define LB_HEADER_BYTES_MAX 60
#define LB_SEGMENT_BYTES_MAX 128 /* of one that the datapath makes */
#define LB_JOBS 64		 /* programs that can be under way on one CPU */

enum lb_delivery {
	LB_DELIVER_NOWHERE, /* not ours */
	LB_DELIVER_ROUTED,
	LB_DELIVER_DIRECT, /* unchanged, to the backend's MAC address */
	LB_DELIVER_TUNNEL,
	LB_DELIVER_LOCAL,  /* to a socket of this host */
	LB_DELIVER_ONWARD, /* from a socket of this host, which has found the route already */
};

struct lb_plan {
	struct packet_tuple tuple; /* as the packet is to leave */
	__u16 service, backend;
	__u8 delivery; /* enum lb_delivery */
	__u8 reply;
	__u8 forward; /* enum lb_forward */
	__u8 chores;  /* enum lb_chore */
	__u16 shift;  /* as in struct lb_flow */
	__u16 lead;   /* by which the backend's number for this packet is lower: see proxy.h */
	__u32 slot;   /* of its flow */
};

/* What a packet needs that most do not. */
enum lb_chore {
	LB_CHORE_TALLY = 1,
	LB_CHORE_PROXY = 2,
	LB_CHORE_LANE = 4,
	LB_CHORE_QUIC = 8,
};

struct lb_hop {
	/* What is looked up. */
	union packet_address src, dst;
	__u32 from_ifindex;
	__be16 src_port, dst_port; /* these three are 0 unless routes depend on them */
	__u32 protocol;
	__u32 size_bytes;
	/* The result. */
	__u32 ifindex;
	__u16 macs[6]; /* destination, then source */
	__u64 until;
};

/* Where a packet met us. The host's own packets come at egress, or over loopback. */
enum lb_origin {
	LB_FROM_NETWORK,
	LB_FROM_LOOPBACK,
	LB_FROM_EGRESS,
};

struct lb_job {
	union {
		struct packet packet;
		struct lb_opening opening; /* which begins with the packet */
		struct lb_upcall upcall;   /* which begins with the opening */
	};
	struct lb_plan plan;
	struct lb_hop hop;
	__u64 now, tick;
	__u8 origin;   /* enum lb_origin */
	__u8 returned; /* by lbd, which is not to be asked the same again */
	__u8 judged;   /* it is back from the firewall */
	__u16 tags;    /* with which it is back from lbd's chains, or is to go there */
	__u16 holds;
	__u32 number; /* among the jobs of this CPU */
	__u32 taken;
	__u16 next_id; /* of an IPv4 header */
	__u32 found; /* a slot or an offset: here the verifier forgets by which branches it came */
	__u64 seen;  /* the word of that slot, for shortcut.h */

	__u16 drop;			  /* enum lb_drop, with LB_DO_DROP */
	__u16 mtu;			  /* with LB_ROUTE_TOO_BIG */
	struct bpf_redir_neigh neighbour; /* with LB_ROUTE_BY_NEIGHBOUR */
	struct packet quoted;		  /* by an ICMP error */
	struct packet_tuple reversed;

	/* For retry.h: the flow that a backend has failed, and the one to take its place. */
	__u32 failed;
	__u64 failed_word;
	struct lb_opening request;
	union {
		struct tcphdr tcp;
		__be32 words[LB_SEGMENT_BYTES_MAX / 4];
		__u64 halves[LB_SEGMENT_BYTES_MAX / 8];
		__u8 bytes[LB_SEGMENT_BYTES_MAX];
	} header;
};

/* A stage returns an action for tc, or names the stage that is to follow. */
enum lb_next {
	LB_DO_DELIVER = 256, /* the plan is complete */
	LB_DO_MATCH,	     /* the shortcut has left the packet as it was */
	LB_DO_ASK,
	LB_DO_SPLIT,
	LB_DO_DROP,
};

LB_INLINE int lb_drop(struct lb_job *job, enum lb_drop reason)
{
	job->drop = reason;
	return LB_DO_DROP;
}

LB_MAP(lb_jobs, BPF_MAP_TYPE_PERCPU_ARRAY, 0, __u32, struct lb_job, LB_JOBS);

/* Under PREEMPT_RT a program keeps its CPU, but others may run there before it ends. */
const volatile bool preemptible;

LB_SHARED __u32 lb_job_take(void)
{
	for (__u64 number = 0; number < LB_JOBS; number++) {
		struct lb_job *job = bpf_map_lookup_elem(&lb_jobs, &(__u32){ number });

		if (job && !__sync_lock_test_and_set(&job->taken, true)) {
			job->number = number;
			return number;
		}
	}
	return LB_JOBS;
}

/* Unlike a clock, the count of ticks is read without a call. */
LB_INLINE void lb_job_tell_time(struct lb_job *job)
{
	if (__builtin_expect(job->tick != bpf_jiffies64(), false)) {
		job->tick = bpf_jiffies64();
		job->now = lb_now();
		job->next_id = lb_random();
	}
}

/* The job is this program's alone until lb_job_end(). NULL if all are taken. */
LB_INLINE struct lb_job *lb_job_begin(void)
{
	struct lb_job *job =
		bpf_map_lookup_elem(&lb_jobs, &(__u32){ preemptible ? lb_job_take() : 0 });

	if (!job)
		return NULL;
	job->plan = (struct lb_plan){};
	job->origin = LB_FROM_NETWORK;
	job->returned = false;
	job->judged = false;
	job->tags = 0;
	job->holds = 0;
	lb_job_tell_time(job);
	return job;
}

LB_INLINE int lb_job_end(struct lb_job *job, int action)
{
	barrier();
	job->taken = false;
	return action;
}

/* Against the plan's backend if it has one, else against its service. */
LB_SHARED int lb_count_drop(const struct lb_plan *plan, __u64 reason)
{
	if (!plan || reason >= LB_DROP_COUNT)
		return 0;

	struct lb_backend *backend = lb_backend_at(LB_TABLES, plan->backend);
	struct lb_service *service = lb_service_at(LB_TABLES, plan->service);
	struct lb_quota *quota = lb_quota_at(LB_TABLES, plan->service);

	if (reason >= LB_DROP_ROOM) {
		if (quota)
			__sync_fetch_and_add(&quota->later_drops[reason - LB_DROP_ROOM], 1);
	} else if (backend && plan->backend) {
		__sync_fetch_and_add(&backend->drops[reason], 1);
	} else if (service) {
		__sync_fetch_and_add(&service->drops[reason], 1);
	}
	return 0;
}

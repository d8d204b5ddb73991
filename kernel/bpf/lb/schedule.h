/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Chooses a backend for a new flow. The datapath runs this, and so does lbd for the hybrid
 * datapath. Include maps.h or lbd's tables.h first.
 */
#pragma once

#include "bpf/lb/clients.h"
#include "bpf/lb/evidence.h"

#define LB_CANDIDATES 64 /* the most backends that one choice compares */

LB_INLINE const struct lb_schedule *lb_schedule_of(lb_tables_t t, const struct lb_service *service)
{
	const struct lb_state *state = lb_state_at(t, 0);
	__u32 bank = state ? LB_READ(state->bank) : 0;

	return (bank ? &service->schedules[1] : &service->schedules[0]) + order_after(bank);
}

LB_INLINE bool lb_is_full(const struct lb_backend *backend)
{
	return backend->max_flows && LB_READ(backend->active) >= (__s32)backend->max_flows;
}

/*
 * The share that is next in the weighted round robin. All CPUs turn one phase, which a change of
 * weights does not restart, so shares are right however few flows there are.
 */
LB_SHARED __u32 lb_next_share(lb_tables_t t, struct lb_service *service,
			      const struct lb_schedule *schedule)
{
	if (!service || !schedule)
		return 0;

	__u64 phase = lb_take_turn(service, schedule);
	__u32 point = (phase >> 32) * schedule->total >> 32;
	__u32 first = 0, count = schedule->share_count;

	for (__u64 most = LB_SERVICE_BACKENDS_MAX; most > 1 && count > 1; most /= 2) {
		__u32 half = count / 2;
		const struct lb_share *share =
			lb_share_at(t, schedule->first_share + first + half - 1);

		if (share && share->limit <= point)
			first += half;
		count -= half;
	}
	return first;
}

LB_INLINE __u32 lb_share_backend(lb_tables_t t, const struct lb_schedule *schedule, __u32 index)
{
	const struct lb_share *share = lb_share_at(t, schedule->first_share + index);

	return share ? share->backend : 0;
}

/*
 * A share's open flows for each unit of its weight, times 2^32. Where they only correct polled
 * weights, those that have stood for seconds do not count: they are sessions, and no queue.
 */
LB_SHARED __u64 lb_share_load(lb_tables_t t, __u32 first_share, __u32 index)
{
	const struct lb_share *share = lb_share_at(t, first_share + index);
	const struct lb_share *before = index ? lb_share_at(t, first_share + index - 1) : NULL;
	const struct lb_backend *backend = share ? lb_backend_at(t, share->backend) : NULL;

	if (!backend || lb_is_full(backend) ||
	    (backend->strikes && lb_is_shunned(backend, lb_now_exact())))
		return ~0ULL;

	__s32 active = LB_READ(backend->active) - backend->standing;
	__u32 weight = share->limit - (before ? before->limit : 0);

	return active > 0 && weight ? ((__u64)active << 32) / weight : 0;
}

/* Begins at the round robin's choice, which so settles ties. */
LB_SHARED __u32 lb_least_loaded(lb_tables_t t, const struct lb_schedule *schedule, __u32 start)
{
	__u64 least = ~0ULL;
	__u32 best = start;

	for (__u64 i = 0; schedule && i < LB_CANDIDATES && i < schedule->share_count && least;
	     i++) {
		__u32 index = (start + (__u32)i) % schedule->share_count;
		__u64 load = lb_share_load(t, schedule->first_share, index);

		if (load < least) {
			least = load;
			best = index;
		}
	}
	return best;
}

/* Unkeyed, and the same on every machine and in every release: balancers must choose alike. */
LB_INLINE __u32 lb_maglev_slot(const struct packet_tuple *tuple, bool by_address)
{
	__u64 hash = by_address ? 0 : bpf_ntohs(tuple->src_port);

	LB_UNROLLED
	for (int i = 0; i < 4; i++)
		hash = lb_mix(hash << 32 ^ hash >> 32 ^
			      (__u64)bpf_ntohl(tuple->src.words[i]) << 16);
	return lb_scale(hash >> 32, LB_MAGLEV_SLOTS);
}

/* One flow in progress is no queue. */
LB_INLINE bool lb_has_backlog(lb_tables_t t, __u32 id)
{
	const struct lb_backend *backend = lb_backend_at(t, id);

	return backend && LB_READ(backend->active) - backend->standing > 1;
}

LB_INLINE __u32 lb_choose(lb_tables_t t, __u32 service_id, struct lb_service *service,
			  const struct packet_tuple *tuple)
{
	const struct lb_schedule *schedule = lb_schedule_of(t, service);
	enum lb_scheduler scheduler = LB_READ(service->scheduler);

	if (!schedule->share_count)
		return 0;
	if (scheduler == LB_SCHEDULER_MAGLEV)
		return lb_maglev_at(t, service_id + order_after(scheduler),
				    lb_maglev_slot(tuple, service->affinity_s));

	__u32 index = lb_next_share(t, service, schedule);

	if (scheduler == LB_SCHEDULER_LEASTCONN ||
	    (service->heeds_backlog && lb_has_backlog(t, lb_share_backend(t, schedule, index))))
		index = lb_least_loaded(t, schedule, index);
	return lb_share_backend(t, schedule, index);
}

/* How unfit a share is to take over from the backend `failed`, above its backend's id. */
LB_SHARED __u32 lb_share_doubt(lb_tables_t t, const struct lb_schedule *schedule, __u32 index,
			       __u32 failed, __u64 now)
{
	__u32 id = schedule ? lb_share_backend(t, schedule, index) : 0;
	const struct lb_backend *backend = lb_backend_at(t, id);

	if (!id || id == failed || !backend || lb_is_full(backend))
		return 0xffff0000;
	return (lb_is_shunned(backend, now) << 8 | backend->strikes << 1 |
		(index >= schedule->share_count))
		       << 16 |
	       id;
}

/*
 * Another backend of the service of `failed`, or 0: from the round robin's next on, the one with
 * the fewest strikes. With `backups`, those count too, after any other that has none.
 */
LB_SHARED __u32 lb_pick_other(lb_tables_t t, __u32 failed, int backups, __u64 now)
{
	const struct lb_backend *backend = lb_backend_at(t, failed);
	struct lb_service *service = backend ? lb_service_at(t, backend->service) : NULL;

	if (!service)
		return 0;

	const struct lb_schedule *schedule = lb_schedule_of(t, service);
	__u32 start = lb_next_share(t, service, schedule), best = 0xffff0000;
	__u32 count = schedule->share_count + (backups ? schedule->standby_count : 0);

	for (__u64 i = 0; i < LB_CANDIDATES && i < count && best >> 16; i++) {
		__u32 index =
			i < schedule->share_count ? (start + (__u32)i) % schedule->share_count : i;
		__u32 doubt = lb_share_doubt(t, schedule, index, failed, now);

		best += lb_below(doubt >> 16, best >> 16) * (doubt - best);
	}
	return (__u16)best;
}

/* The same, but 0 if that one is shunned too. */
LB_INLINE __u32 lb_pick_better(lb_tables_t t, __u32 failed, int backups, __u64 now)
{
	__u32 id = lb_pick_other(t, failed, backups, now);
	const struct lb_backend *backend = lb_backend_at(t, id);

	return backend && !lb_is_shunned(backend, now) ? id : 0;
}

/*
 * A backend that takes new flows, or 0. It is full only if all are, or if it is the client's. A TCP
 * client leaves its own backend, or goes to a backup, only once its own SYN has failed: the strikes
 * may be for a client that the servers have banned.
 */
LB_SHARED __u32 lb_pick(lb_tables_t t, __u32 service_id, const struct packet_tuple *tuple,
			__u64 now)
{
	struct lb_service *service = lb_service_at(t, service_id);

	if (!service || !tuple)
		return 0;

	__u64 client = service->affinity_s ? lb_client_hash(t, service_id, &tuple->src) : 0;
	__u32 id = client ? lb_affinity_recall(t, client, now) : 0;
	struct lb_backend *backend = lb_backend_at(t, id);
	bool kept = backend && backend->state == LB_BACKEND_OPEN && backend->service == service_id;

	if (!kept)
		id = lb_choose(t, service_id, service, tuple);
	backend = lb_backend_at(t, id);
	if (!backend || backend->service != service_id)
		return 0;
	if (!kept && lb_is_full(backend)) {
		__u32 other = lb_pick_other(t, id, false, now);

		if (!other)
			return id;
		id = other;
	} else if ((!kept || tuple->protocol != IPPROTO_TCP) && !lb_may_try(backend, now)) {
		id = lb_pick_better(t, id, tuple->protocol != IPPROTO_TCP, now) ?: id;
	}
	if (client)
		lb_affinity_store(t, client, id, now + LB_SECONDS(service->affinity_s));
	return id;
}

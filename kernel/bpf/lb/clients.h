/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What is known of a client address of one service, by its hash: how many flows it has, and which
 * backend it is to keep. Include maps.h or lbd's tables.h first.
 *
 * Flows are counted only while some limit or the affinity needs it. If a line is full, a client
 * goes uncounted, so a count may be too low but never too high. New entries go to the newest
 * extent, which is at least half of the table.
 */
#pragma once

#include "bpf/lb/ends.h"

#define LB_AFFINITY_SHIFT 14 /* from ticks to quarter seconds */

/*
 * Where a client's affinity is, as a line's id times LB_WAYS plus a way; or -1. An entry is a
 * deadline in 32 bits, a tag in 16 and the backend in 16.
 */
LB_SHARED int lb_affinity_find(lb_tables_t t, __u64 hash)
{
	const struct lb_state *state = lb_state_at(t, 0);

	for (__u64 extent = 0; state && lb_has_extent(state, extent); extent++) {
		__u32 place = lb_client_place(state, hash, extent);
		const struct lb_line *line = lb_affinity_at(t, place);

		for (__u64 way = 0; line && way < LB_WAYS; way++) {
			if ((__u16)(LB_READ(line->words[way]) >> 16) == (__u16)hash)
				return place * LB_WAYS + way;
		}
	}
	return -1;
}

/* The oldest entry makes room. */
LB_SHARED int lb_affinity_store(lb_tables_t t, __u64 hash, __u32 backend, __u64 until)
{
	const struct lb_state *state = lb_state_at(t, 0);
	int found = lb_affinity_find(t, hash);

	if (!state)
		return 0;

	struct lb_line *line = lb_affinity_at(
		t, found >= 0 ? (__u32)found / LB_WAYS
			      : lb_client_place(state, hash, LB_READ(state->extents_added)));
	__u64 oldest = ~0ULL >> 1;

	if (!line)
		return 0;
	for (__u64 way = 0; way < LB_WAYS; way++)
		oldest = lb_least(oldest, (LB_READ(line->words[way]) >> 32) * LB_WAYS + way);
	line->words[(found >= 0 ? (__u64)found : oldest) % LB_WAYS] =
		((until >> LB_AFFINITY_SHIFT) + 1) << 32 | (__u64)(__u16)hash << 16 | backend;
	return 0;
}

/* An entry of the table of clients is a signed count in 24 bits, a tag in 24 and the backend in 16.
 */
#define LB_CLIENT_FLOW (1ULL << 40)
#define LB_CLIENT_TAG_MASK (LB_CLIENT_FLOW - (1 << 16))

LB_INLINE __s64 lb_client_flows(__u64 entry)
{
	return (__s64)entry >> 40;
}

LB_INLINE bool lb_client_is(__u64 entry, __u64 hash)
{
	return !((entry ^ hash << 16) & LB_CLIENT_TAG_MASK);
}

/* As lb_affinity_find(), for a client that has a counted flow. */
LB_SHARED int lb_client_find(lb_tables_t t, __u64 hash)
{
	const struct lb_state *state = lb_state_at(t, 0);

	for (__u64 extent = 0; state && lb_has_extent(state, extent); extent++) {
		__u32 place = lb_client_place(state, hash, extent);
		const struct lb_line *line = lb_clients_at(t, place);

		for (__u64 way = 0; line && way < LB_WAYS; way++) {
			__u64 entry = LB_READ(line->words[way]);

			if (lb_client_is(entry, hash) && lb_client_flows(entry) > 0)
				return place * LB_WAYS + way;
		}
	}
	return -1;
}

LB_INLINE __u64 *lb_client_entry(lb_tables_t t, __u64 hash)
{
	int found = lb_client_find(t, hash);
	struct lb_line *line = found >= 0 ? lb_clients_at(t, (__u32)found / LB_WAYS) : NULL;

	return line ? &LB_CHECKED(line)->words[(__u32)found % LB_WAYS] : NULL;
}

/* Returns the count from before, or -1 if the entry has ceased to be this client's. */
LB_INLINE __s64 lb_client_add(__u64 *entry, __u64 hash, __s64 flows)
{
	__u64 old = __sync_fetch_and_add(entry, flows * LB_CLIENT_FLOW);

	if (lb_client_is(old, hash) && lb_client_flows(old) + flows >= 0)
		return lb_client_flows(old);
	__sync_fetch_and_add(entry, -flows * LB_CLIENT_FLOW);
	return -1;
}

/* Puts an entry in the place of one with no flows. */
LB_SHARED int lb_client_enter(lb_tables_t t, __u32 place, __u64 entry)
{
	struct lb_line *line = lb_clients_at(t, place);
	__u64 fewest = ~0ULL >> 1;

	if (!line)
		return false;
	for (__u64 way = 0; way < LB_WAYS; way++)
		fewest = lb_least(fewest,
				  LB_READ(line->words[way]) / LB_CLIENT_FLOW * LB_WAYS + way);

	__u64 seen = LB_READ(line->words[fewest % LB_WAYS]);

	return !lb_client_flows(seen) && LB_SWAP(line->words[fewest % LB_WAYS], seen, entry);
}

/* Counts a flow. If it `is_new`, its backend becomes the client's. */
LB_SHARED int lb_client_hold(lb_tables_t t, __u64 hash, __u32 backend, int is_new)
{
	const struct lb_state *state = lb_state_at(t, 0);
	__u64 *entry = lb_client_entry(t, hash);

	if (entry && lb_client_add(entry, hash, 1) >= 0) {
		__u64 seen = LB_READ(*entry);

		return is_new && (__u16)seen != backend &&
		       LB_SWAP(*entry, seen, (seen & ~0xffffULL) | backend);
	}

	return state &&
	       lb_client_enter(t, lb_client_place(state, hash, LB_READ(state->extents_added)),
			       LB_CLIENT_FLOW | (hash << 16 & LB_CLIENT_TAG_MASK) | backend);
}

/* Returns the client's backend if that was its last flow, else 0. */
LB_SHARED __u32 lb_client_release(lb_tables_t t, __u64 hash)
{
	__u64 *entry = lb_client_entry(t, hash);
	__u16 backend = entry ? LB_READ(*entry) : 0;

	return entry && lb_client_add(entry, hash, -1) == 1 ? backend : 0;
}

/* Makes a backend the client's for the affinity time of its service, if that has one. */
LB_INLINE void lb_affinity_renew(lb_tables_t t, __u64 hash, __u32 id)
{
	const struct lb_backend *backend = id ? lb_backend_at(t, id) : NULL;
	const struct lb_service *service = backend ? lb_service_at(t, backend->service) : NULL;

	if (service && service->affinity_s)
		lb_affinity_store(t, hash, id, lb_now_exact() + LB_SECONDS(service->affinity_s));
}

/* The backend that the client is to keep, or 0. */
LB_SHARED __u32 lb_affinity_recall(lb_tables_t t, __u64 hash, __u64 now)
{
	int found = lb_affinity_find(t, hash);
	const struct lb_line *line = found >= 0 ? lb_affinity_at(t, (__u32)found / LB_WAYS) : NULL;
	__u64 timed = line ? LB_READ(line->words[(__u32)found % LB_WAYS]) : 0;

	if (timed >> 32 > now >> LB_AFFINITY_SHIFT)
		return (__u16)timed;

	const __u64 *entry = lb_client_entry(t, hash);

	return entry ? (__u16)LB_READ(*entry) : 0;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The datapath's arrays as lbd sees them, mapped into its memory, and lbd's half of what the flow
 * table and the scheduler need in order to compile here too. Any thread may use those.
 */
#pragma once

#include "bpf/lb/layout.h"
#include "common/net/address.h"
#include "common/config/units.h"

#include <bpf/bpf.h>
#include <bpf/bpf_endian.h>
#include <sched.h>
#include <string.h>

#define TABLES_FLOWS_PER_BUCKET (LB_WAYS / 2)

struct tables {
	struct lb_state *state;
	struct lb_bucket *buckets;
	struct lb_line *index, *affinity, *clients;
	struct lb_cell *extents[LB_EXTENTS];  /* from 1 on */
	struct lb_tally *tallies[LB_EXTENTS]; /* NULL until some service keeps a log */
	struct lb_stats *stats;
	struct lb_service *services;
	struct lb_quota *quotas;
	struct lb_backend *backends;
	struct lb_share *shares;
	struct lb_link *links;
	struct lb_annex *annex;
	struct lb_address *addresses;
	int endpoints_fd, ranges_fd, access_fd, maglev_fd, extents_fd, tallies_fd, log_fd;
};

typedef const struct tables *lb_tables_t;

#define LB_INLINE UNUSED static inline
#define LB_SHARED LB_INLINE
#define LB_UNROLLED

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names */
#define LB_ARRAY(field, accessor, type, count)                    \
	LB_INLINE type *accessor(lb_tables_t t, __u32 index)      \
	{                                                         \
		return index < (count) ? &t->field[index] : NULL; \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

LB_ARRAY(state, lb_state_at, struct lb_state, 1)
LB_ARRAY(buckets, lb_first_bucket_at, struct lb_bucket, t->state->bucket_count)
LB_ARRAY(index, lb_first_index_at, struct lb_line, 2 * t->state->bucket_count)
LB_ARRAY(affinity, lb_first_affinity_at, struct lb_line, t->state->bucket_count)
LB_ARRAY(clients, lb_first_clients_at, struct lb_line, t->state->bucket_count)
LB_ARRAY(stats, lb_stats_at, struct lb_stats, LB_BACKEND_RECORDS * t->state->stats_shards)
LB_ARRAY(services, lb_service_at, struct lb_service, LB_SERVICE_RECORDS)
LB_ARRAY(backends, lb_backend_at, struct lb_backend, LB_BACKEND_RECORDS)
LB_ARRAY(shares, lb_share_at, struct lb_share, 2 * LB_BACKENDS_MAX)
LB_ARRAY(quotas, lb_quota_at, struct lb_quota, LB_SERVICE_RECORDS)
LB_ARRAY(annex, lb_annex_at, struct lb_annex, 1)
LB_ARRAY(addresses, lb_address_at, struct lb_address, LB_ADDRESS_RECORDS)

LB_INLINE struct lb_cell *lb_cell_at(lb_tables_t t, __u32 extent, __u32 index)
{
	uint8_t added = *(const volatile uint8_t *)&t->state->extents_added;

	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	if (extent > added || index >= t->state->extent_sizes[extent - 1] * (__u32)LB_EXTENT_UNIT)
		return NULL;
	return &t->extents[extent][index];
}

LB_INLINE struct lb_tally *lb_extent_tally_at(lb_tables_t t, __u32 extent, __u32 index)
{
	struct lb_tally *tallies =
		__atomic_load_n(&t->tallies[extent % LB_EXTENTS], __ATOMIC_ACQUIRE);

	return tallies ? &tallies[index] : NULL;
}

LB_INLINE bool lb_log_push(lb_tables_t t, const struct lb_log_entry *entry)
{
	return bpf_map_update_elem(t->log_fd, NULL, entry, BPF_ANY) == 0;
}

LB_INLINE __u32 lb_stats_shard(void)
{
	return 0;
}

LB_INLINE __u64 lb_now_exact(void)
{
	return LB_TICKS(vnf_now_ns());
}

LB_INLINE void lb_count_scheduled(lb_tables_t t)
{
	__sync_fetch_and_add(&t->state->scheduled_by_user, 1);
}

LB_INLINE __u64 lb_take_turn(struct lb_service *service, const struct lb_schedule *schedule)
{
	return __sync_fetch_and_add(&service->phase, schedule->step);
}

/* The other thread may have lost its CPU. */
LB_INLINE int lb_wait_while(const __u32 *word, __u32 value)
{
	for (uint64_t end_ns = vnf_now_ns() + NS_PER_S;
	     __atomic_load_n(word, __ATOMIC_ACQUIRE) == value && vnf_now_ns() < end_ns;)
		sched_yield();
	return 0;
}

LB_INLINE __u32 lb_random(void)
{
	return random();
}

LB_INLINE __u32 lb_maglev_at(lb_tables_t t, __u32 service, __u32 slot)
{
	struct lb_maglev_key key = { service, slot / LB_MAGLEV_CHUNK_SLOTS };
	struct lb_maglev_chunk chunk;

	if (bpf_map_lookup_elem(t->maglev_fd, &key, &chunk) < 0)
		return 0;
	return chunk.backends[slot % LB_MAGLEV_CHUNK_SLOTS];
}

#include "bpf/lb/open.h"

LB_INLINE union packet_address tables_address(const struct address *address)
{
	union packet_address converted;

	memcpy(&converted, address, sizeof(converted));
	return converted;
}

LB_INLINE struct endpoint tables_endpoint(const union packet_address *address, __be16 port)
{
	return (struct endpoint){ address_from_raw(AF_INET6, address), ntohs(port) };
}

LB_INLINE struct lb_endpoint_key tables_key(const struct endpoint *endpoint, uint8_t protocol)
{
	return (struct lb_endpoint_key){ tables_address(&endpoint->address), htons(endpoint->port),
					 .protocol = protocol };
}

/* What listens there, as the datapath has it. Its `service` is 0 if nothing does. */
LB_INLINE struct lb_endpoint tables_listener(const struct tables *tables,
					     const struct endpoint *endpoint, uint8_t protocol)
{
	struct lb_endpoint_key key = tables_key(endpoint, protocol);
	struct lb_range_key range = { LB_RANGE_KEY_BITS, .protocol = protocol, .port = key.port };
	struct lb_endpoint found = {};

	memcpy(range.address, &key.address, sizeof(range.address));
	if (key.port &&
	    (bpf_map_lookup_elem(tables->endpoints_fd, &key, &found) < 0 || !found.service))
		bpf_map_lookup_elem(tables->ranges_fd, &range, &found);
	return found;
}

/* What the flow's client called. */
LB_INLINE struct endpoint tables_flow_service(lb_tables_t t, const struct lb_flow *flow)
{
	const struct lb_backend *record = &t->backends[flow->backend];

	return tables_endpoint(lb_service_address(t, flow, record), lb_service_port(flow, record));
}

LB_INLINE struct endpoint tables_flow_backend(lb_tables_t t, const struct lb_flow *flow)
{
	const struct lb_backend *record = &t->backends[flow->backend];

	return tables_endpoint(&record->address, lb_backend_port(flow, record));
}

LB_INLINE uint8_t tables_flow_protocol(lb_tables_t t, const struct lb_flow *flow)
{
	return lb_protocol(flow, &t->backends[flow->backend]);
}

/* Of all extents together. */
LB_INLINE uint32_t tables_bucket_count(lb_tables_t t)
{
	uint32_t count = 0;

	for (uint32_t extent = 0; lb_has_extent(t->state, extent); extent++)
		count += lb_extent_size(t->state, extent);
	return count;
}

/* The id of the bucket that has this place among all. */
LB_INLINE uint32_t tables_bucket_id(lb_tables_t t, uint32_t place)
{
	uint32_t extent = 0;

	while (place >= lb_extent_size(t->state, extent) && lb_has_extent(t->state, extent + 1))
		place -= lb_extent_size(t->state, extent++);
	return extent << LB_EXTENT_SHIFT | place;
}

/* The highest max_flows that there is room for. */
LB_INLINE uint32_t tables_capacity(lb_tables_t t)
{
	return tables_bucket_count(t) * TABLES_FLOWS_PER_BUCKET;
}

/* A service's own drops for a reason, without those of its backends. */
LB_INLINE __u64 *tables_drops(lb_tables_t t, uint32_t service, enum lb_drop reason)
{
	return reason < LB_DROP_ROOM ? &t->services[service].drops[reason]
				     : &t->quotas[service].later_drops[reason - LB_DROP_ROOM];
}

LB_INLINE void tables_add_stats(struct lb_stats *sum, const struct lb_stats *part)
{
	sum->flows += part->flows;
	for (int reply = 0; reply < 2; reply++) {
		sum->packets[reply] += part->packets[reply];
		sum->bytes[reply] += part->bytes[reply];
	}
}

/* The sum over all shards. */
LB_INLINE struct lb_stats tables_stats(lb_tables_t t, uint32_t backend)
{
	struct lb_stats sum = {};

	for (uint32_t shard = 0; shard < t->state->stats_shards; shard++)
		tables_add_stats(&sum, &t->stats[shard * LB_BACKEND_RECORDS + backend]);
	return sum;
}

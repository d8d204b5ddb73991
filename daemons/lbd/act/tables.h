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
#include <string.h>

#define TABLES_FLOWS_PER_BUCKET (LB_WAYS / 2)

struct tables {
	struct lb_state *state;
	struct lb_bucket *buckets;
	struct lb_line *index, *affinity;
	struct lb_stats *stats;
	struct lb_service *services;
	struct lb_backend *backends;
	struct lb_share *shares;
	struct lb_link *links;
	int endpoints_fd, access_fd, maglev_fd;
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
LB_ARRAY(buckets, lb_bucket_at, struct lb_bucket, t->state->bucket_count)
LB_ARRAY(index, lb_index_at, struct lb_line, 2 * t->state->bucket_count)
LB_ARRAY(affinity, lb_affinity_at, struct lb_line, t->state->bucket_count)
LB_ARRAY(stats, lb_stats_at, struct lb_stats, LB_BACKEND_RECORDS * t->state->stats_shards)
LB_ARRAY(services, lb_service_at, struct lb_service, LB_SERVICE_RECORDS)
LB_ARRAY(backends, lb_backend_at, struct lb_backend, LB_BACKEND_RECORDS)
LB_ARRAY(shares, lb_share_at, struct lb_share, 2 * LB_BACKENDS_MAX)

LB_INLINE __u32 lb_stats_shard(void)
{
	return 0;
}

LB_INLINE __u64 lb_now_exact(void)
{
	return LB_TICKS(vnf_now_ns());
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

#include "bpf/lb/schedule.h"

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

/* The highest max_flows that there is room for. */
LB_INLINE uint32_t tables_capacity(lb_tables_t t)
{
	return t->state->bucket_count * TABLES_FLOWS_PER_BUCKET;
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

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The datapath's maps, and its half of what flow.h and schedule.h need in order to compile both
 * here and in lbd. lbd's act/tables.h is the other half.
 */
#pragma once

#define REWRITE_IN_PLACE 1

#include "bpf/lb/layout.h"
#include <vnf/bpf/icmp.h>

#define LB_INLINE static __always_inline __attribute__((unused))
/*
 * A global function is verified once, however many paths call it. Each call adds a frame, which
 * Linux before 6.9 rounds up to 32 bytes, so no chain is more than four calls deep (see lb.bpf.c).
 * Weak, so that callers still pass the arguments that it does not use, as the verifier demands.
 */
#define LB_SHARED __noinline __weak
/*
 * Whether an older verifier takes a loop depends on how the compiler lays it out. So a loop is
 * unrolled, or else has a small body and a counter of 64 bits: those verifiers lose track of a
 * narrower one that is spilled to the stack.
 */
#define LB_UNROLLED _Pragma("unroll")

/* The maps are global here, so the handle that lbd passes around carries nothing. */
typedef int lb_tables_t;
#define LB_TABLES 0

#define LB_MAP(name, map_type, flags, key_type, value_type, count) \
	struct {                                                   \
		__uint(type, map_type);                            \
		__uint(map_flags, flags);                          \
		__uint(max_entries, count);                        \
		__uint(key_size, sizeof(key_type));                \
		__uint(value_size, sizeof(value_type));            \
	} name SEC(".maps")

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names */
#define LB_ARRAY(name, accessor, value_type, count)                                        \
	LB_MAP(name, BPF_MAP_TYPE_ARRAY, BPF_F_MMAPABLE, __u32, value_type, count);        \
	LB_INLINE value_type *accessor(__attribute__((unused)) lb_tables_t t, __u32 index) \
	{                                                                                  \
		return bpf_map_lookup_elem(&name, &index);                                 \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

/* lbd sets the sizes that are 1 here. */
LB_ARRAY(lb_state, lb_state_at, struct lb_state, 1)
LB_ARRAY(lb_buckets, lb_first_bucket_at, struct lb_bucket, 1)
LB_ARRAY(lb_index, lb_first_index_at, struct lb_line, 1)
LB_ARRAY(lb_affinity, lb_first_affinity_at, struct lb_line, 1)
LB_ARRAY(lb_clients, lb_first_clients_at, struct lb_line, 1)
LB_ARRAY(lb_stats, lb_stats_at, struct lb_stats, 1)
LB_ARRAY(lb_services, lb_service_at, struct lb_service, LB_SERVICE_RECORDS)
LB_ARRAY(lb_quotas, lb_quota_at, struct lb_quota, LB_SERVICE_RECORDS)
LB_ARRAY(lb_backends, lb_backend_at, struct lb_backend, LB_BACKEND_RECORDS)
LB_ARRAY(lb_shares, lb_share_at, struct lb_share, 2 * LB_BACKENDS_MAX)
LB_ARRAY(lb_links, lb_link_at, struct lb_link, LB_LINK_RECORDS)
LB_ARRAY(lb_annex, lb_annex_at, struct lb_annex, 1)
LB_ARRAY(lb_addresses, lb_address_at, struct lb_address, LB_ADDRESS_RECORDS)

/* An array for each extent, which lbd makes when it is needed. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names */
#define LB_BY_EXTENT(name, accessor, value_type)                                            \
	struct {                                                                            \
		__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);                                   \
		__uint(max_entries, LB_EXTENTS);                                            \
		__type(key, __u32);                                                         \
		__array(                                                                    \
			values, struct {                                                    \
				__uint(type, BPF_MAP_TYPE_ARRAY);                           \
				__uint(map_flags, BPF_F_MMAPABLE | BPF_F_INNER_MAP);        \
				__uint(max_entries, 1);                                     \
				__uint(key_size, sizeof(__u32));                            \
				__uint(value_size, sizeof(value_type));                     \
			});                                                                 \
	} name SEC(".maps");                                                                \
	LB_INLINE value_type *accessor(__attribute__((unused)) lb_tables_t t, __u32 extent, \
				       __u32 index)                                         \
	{                                                                                   \
		return lb_inner_lookup(&name, extent, index);                               \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

LB_INLINE void *lb_inner_lookup(void *outer, __u32 extent, __u32 index)
{
	__u32 key = extent;
	void *map = bpf_map_lookup_elem(outer, &key);

	key = index;

	void *value = map ? bpf_map_lookup_elem(map, &key) : NULL;

	/* Else the compiler shares the call with the first extent's, which is then not inlined. */
	asm volatile("" : "+r"(value));
	return value;
}

LB_BY_EXTENT(lb_extents, lb_cell_at, struct lb_cell)
LB_BY_EXTENT(lb_tallies, lb_extent_tally_at, struct lb_tally)

LB_MAP(lb_endpoints, BPF_MAP_TYPE_HASH, BPF_F_NO_PREALLOC, struct lb_endpoint_key,
       struct lb_endpoint, LB_ENDPOINTS_MAX);
/* These three have room for an old configuration beside a new one. */
LB_MAP(lb_ranges, BPF_MAP_TYPE_LPM_TRIE, BPF_F_NO_PREALLOC, struct lb_range_key, struct lb_endpoint,
       2 * LB_RANGES_MAX * LB_RANGE_PREFIXES_MAX);
LB_MAP(lb_access, BPF_MAP_TYPE_LPM_TRIE, BPF_F_NO_PREALLOC, struct lb_access_key, __u32,
       2 * LB_PREFIXES_MAX);
LB_MAP(lb_maglev, BPF_MAP_TYPE_HASH, BPF_F_NO_PREALLOC, struct lb_maglev_key,
       struct lb_maglev_chunk, 2 * LB_MAGLEV_SERVICES_MAX * LB_MAGLEV_CHUNKS);

struct {
	__uint(type, BPF_MAP_TYPE_QUEUE);
	__uint(max_entries, LB_LOG_ENTRIES);
	__uint(value_size, sizeof(struct lb_log_entry));
} lb_log SEC(".maps");

LB_INLINE bool lb_log_push(__attribute__((unused)) lb_tables_t t, const struct lb_log_entry *entry)
{
	return !bpf_map_push_elem(&lb_log, entry, 0);
}

const volatile __u32 stats_shard_mask;
const volatile bool stats_shared; /* two programs may count in one shard at once */

LB_INLINE const struct lb_link *lb_link_of(__u32 ifindex)
{
	return lb_link_at(LB_TABLES, ifindex % LB_LINK_RECORDS);
}

LB_INLINE __u32 lb_stats_shard(void)
{
	return bpf_get_smp_processor_id() & stats_shard_mask;
}

LB_INLINE void lb_add(__u64 *counter, __u64 amount)
{
	if (stats_shared)
		__sync_fetch_and_add(counter, amount);
	else
		*counter += amount;
}

LB_INLINE void lb_count_scheduled(__attribute__((unused)) lb_tables_t t)
{
	struct lb_stats *totals = lb_stats_at(LB_TABLES, lb_stats_shard() * LB_BACKEND_RECORDS);

	if (totals)
		lb_add(&totals->flows, 1);
}

/* A CPU that has taken this many turns within one tick of the kernel takes several at once. */
#define LB_BUSY_TURNS 32
#define LB_TURNS_AT_ONCE 16
#define LB_TURN_STOCKS 64

struct lb_turns {
	__u64 tick, step, phase;
	__u32 first_share; /* of the schedule that they are for */
	__u16 taken, left;
};

LB_MAP(lb_turns, BPF_MAP_TYPE_PERCPU_ARRAY, 0, __u32, struct lb_turns, LB_TURN_STOCKS);

/* The round robin's next phase. All CPUs write one word for it, so busy ones do that less often. */
LB_INLINE __u64 lb_take_turn(struct lb_service *service, const struct lb_schedule *schedule)
{
	__u32 key = schedule->first_share * 0x9e3779b1U >> 16 & (LB_TURN_STOCKS - 1);
	struct lb_turns *own = bpf_map_lookup_elem(&lb_turns, &key);

	if (!own)
		return 0;
	if (own->first_share != schedule->first_share || own->step != schedule->step)
		*own = (struct lb_turns){ .step = schedule->step,
					  .first_share = schedule->first_share };
	if (own->tick != bpf_jiffies64()) {
		own->tick = bpf_jiffies64();
		own->taken = 0;
	}
	if (!own->left) {
		own->left = own->taken++ < LB_BUSY_TURNS ? 1 : LB_TURNS_AT_ONCE;
		own->phase = __sync_fetch_and_add(&service->phase, own->left * own->step);
	}
	own->left--;
	own->phase += own->step;
	return own->phase - own->step;
}

#define LB_SPINS (1 << 21) /* some milliseconds */

struct lb_wait {
	const volatile __u32 *word;
	__u32 value;
};

static long lb_wait_is_over(__attribute__((unused)) __u32 spins, void *context)
{
	const struct lb_wait *wait = context;

	return *wait->word != wait->value;
}

/* Waits while the word has this value, but not for long. */
LB_SHARED int lb_wait_while(const __u32 *word, __u32 value)
{
	return word && bpf_loop(LB_SPINS, lb_wait_is_over, &(struct lb_wait){ word, value }, 0);
}

/* As of the last timer interrupt, which costs next to nothing. */
LB_INLINE __u64 lb_now(void)
{
	return LB_TICKS(bpf_ktime_get_coarse_ns());
}

LB_INLINE __u64 lb_now_exact(void)
{
	return LB_TICKS(bpf_ktime_get_ns());
}

LB_INLINE __u32 lb_random(void)
{
	return bpf_get_prandom_u32();
}

LB_INLINE __u32 lb_maglev_at(__attribute__((unused)) lb_tables_t t, __u32 service, __u32 slot)
{
	struct lb_maglev_key key = { service, slot / LB_MAGLEV_CHUNK_SLOTS };
	const struct lb_maglev_chunk *chunk = bpf_map_lookup_elem(&lb_maglev, &key);

	return chunk ? chunk->backends[slot % LB_MAGLEV_CHUNK_SLOTS] : 0;
}

LB_INLINE const struct lb_endpoint *lb_endpoint_find(const union packet_address *address,
						     __be16 port, __u8 protocol)
{
	struct lb_endpoint_key key = { .address = *address, .port = port, .protocol = protocol };

	return bpf_map_lookup_elem(&lb_endpoints, &key);
}

/* What listens where the tuple leads. `use` is of its port. */
LB_INLINE const struct lb_endpoint *lb_listener_find(const struct packet_tuple *tuple, __u8 use)
{
	const struct lb_endpoint *found =
		lb_endpoint_find(&tuple->dst, tuple->dst_port, tuple->protocol);

	if (found && found->service)
		return found;
	if (!(use & LB_PORT_RANGE))
		return NULL;

	struct lb_range_key key = { LB_RANGE_KEY_BITS, .protocol = tuple->protocol,
				    .port = tuple->dst_port };

	__builtin_memcpy(key.address, tuple->dst.words, sizeof(key.address));
	return bpf_map_lookup_elem(&lb_ranges, &key);
}

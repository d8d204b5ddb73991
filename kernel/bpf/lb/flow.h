/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The flow table. The datapath and lbd run this same code on the same memory, with no locks.
 * Include maps.h or lbd's tables.h first.
 *
 * One record serves both directions, so neither can be lost alone. It sits in one of three buckets
 * chosen by the client's tuple; the reverse index leads to it from the tuple of a reply. The first
 * is in the near part, a small one that fills first: the table has no huge pages, and some
 * thousands of flows spread over all of it would miss the TLB with every packet. Of the two far
 * buckets, a flow takes the emptier. There are twice as many slots as max_flows, which makes two
 * full buckets vanishingly rare, and leaves half of the table to closed and half-open flows. Only
 * those ever make room, the oldest first.
 *
 * A slot's word is its deadline, state and tag, and changes only by compare-and-swap. Whoever wins
 * the swap keeps the counters, and whoever sets CLAIMED owns the record. A flow past its deadline
 * is absent, and its slot is taken when needed, so the table keeps working with no daemon.
 *
 * Each swap is a full barrier, so it publishes the record. Readers get at a record only through
 * lb_record_after() or lb_slot_at(), which put their reads after that of the word.
 */
#pragma once

#include "bpf/ordering.h"

#define LB_READ(place) (*(const volatile typeof(place) *)&(place))
#define LB_SWAP(place, old, new) (__sync_val_compare_and_swap(&(place), old, new) == (old))

#define LB_TAG_BITS 14
#define LB_STATE_BITS 4
#define LB_NO_SLOT (-1)
#define LB_LOST_RACE (-2)
#define LB_RACE_TRIES 3
#define LB_NEAR_FRACTION 32

#define LB_CLAIM_TIMEOUT LB_SECONDS(3600) /* for a claim by a daemon that was killed */
#define LB_OPENING_TIMEOUT LB_SECONDS(40) /* outlasts the gap between SYNs up to the seventh */
#define LB_CLOSED_TIMEOUT LB_SECONDS(30)
#define LB_EVICTION_COST (4 * LB_WAYS) /* above that of any load */

LB_INLINE __u64 lb_word(__u32 tag, enum lb_flow_state state, __u64 deadline)
{
	return (deadline << LB_STATE_BITS | state) << LB_TAG_BITS | tag;
}

LB_INLINE __u32 lb_word_tag(__u64 word)
{
	return word & ((1 << LB_TAG_BITS) - 1);
}

LB_INLINE enum lb_flow_state lb_word_state(__u64 word)
{
	return word >> LB_TAG_BITS & ((1 << LB_STATE_BITS) - 1);
}

LB_INLINE __u64 lb_word_deadline(__u64 word)
{
	return word >> (LB_TAG_BITS + LB_STATE_BITS);
}

LB_INLINE bool lb_word_is_live(__u64 word, __u64 now)
{
	return lb_word_deadline(word) > now && lb_word_state(word) != LB_FLOW_CLAIMED;
}

LB_INLINE __u64 lb_idle_timeout(const struct lb_backend *backend)
{
	return (__u64)backend->idle_ticks_16 * 16;
}

/* NH, the universal hash of UMAC: without the key, nobody can pick tuples that collide. */
LB_INLINE __u64 lb_hash(const __u32 *key, const struct packet_tuple *tuple)
{
	const __be32 *src = tuple->src.words, *dst = tuple->dst.words;
	__u32 ports = (__u32)tuple->src_port << 16 | tuple->dst_port;

	return lb_mix((__u64)(src[0] + key[0]) * (src[1] + key[1]) +
		      (__u64)(src[2] + key[2]) * (src[3] + key[3]) +
		      (__u64)(dst[0] + key[4]) * (dst[1] + key[5]) +
		      (__u64)(dst[2] + key[6]) * (dst[3] + key[7]) +
		      (__u64)(ports + key[8]) * (tuple->protocol + key[9]));
}

/* Maps a hash to a number below `count`. */
LB_INLINE __u32 lb_scale(__u32 hash, __u32 count)
{
	return (__u64)hash * count >> 32;
}

/* A hash's places, in the order of looking. */
enum lb_choice {
	LB_NEAR,
	LB_FAR,
	LB_FAR_OTHER,
	LB_CHOICES,
};

LB_INLINE __u32 lb_place(__u64 hash, __u64 choice, __u32 count)
{
	__u32 near = count / LB_NEAR_FRACTION;

	if (choice == LB_NEAR)
		return lb_scale(hash * 0xd1342543de82ef95ULL >> 32, near);
	return near + lb_scale(choice == LB_FAR ? hash >> 32 : hash, count - near);
}

LB_INLINE __u32 lb_index_tag(__u64 hash)
{
	return hash * 0x9e3779b97f4a7c15ULL >> 32;
}

LB_INLINE __u32 lb_flow_tag(__u64 hash)
{
	return lb_index_tag(hash) >> (32 - LB_TAG_BITS);
}

/* The record that goes with `word`, which the caller has read from that way. */
LB_INLINE struct lb_flow *lb_record_after(struct lb_bucket *bucket, __u64 way, __u64 word)
{
	return &bucket->flows[way + order_after(word)];
}

struct lb_slot {
	__u64 *word;
	__u64 seen; /* the word, as read before the record */
	struct lb_flow *flow;
	struct lb_backend *backend;
};

LB_INLINE bool lb_slot_at(lb_tables_t t, __u32 number, struct lb_slot *slot)
{
	struct lb_bucket *bucket = lb_bucket_at(t, number / LB_WAYS);

	if (!bucket)
		return false;
	slot->word = &bucket->words[number % LB_WAYS];
	slot->seen = LB_READ(*slot->word);
	slot->flow = lb_record_after(bucket, number % LB_WAYS, slot->seen);
	slot->backend = lb_backend_at(t, slot->flow->backend);
	return slot->backend;
}

LB_INLINE bool lb_is_request(const struct lb_flow *flow, const struct lb_backend *backend,
			     const struct packet_tuple *tuple)
{
	return flow->client_port == tuple->src_port && backend->service_port == tuple->dst_port &&
	       backend->protocol == tuple->protocol &&
	       packet_same_address(&flow->client, &tuple->src) &&
	       packet_same_address(&backend->service_address, &tuple->dst);
}

LB_INLINE bool lb_is_reply(const struct lb_flow *flow, const struct lb_backend *backend,
			   const struct packet_tuple *tuple)
{
	return flow->source_port == tuple->dst_port && backend->port == tuple->src_port &&
	       backend->protocol == tuple->protocol &&
	       packet_same_address(&flow->source, &tuple->dst) &&
	       packet_same_address(&backend->address, &tuple->src);
}

/* The slot of the live flow that a client's packet belongs to, or LB_NO_SLOT. */
LB_SHARED int lb_flow_find(lb_tables_t t, const struct packet_tuple *tuple, __u64 now)
{
	const struct lb_state *state = lb_state_at(t, 0);

	if (!state || !tuple)
		return LB_NO_SLOT;

	__u64 hash = lb_hash(state->hash_key, tuple);
	__u32 tag = lb_flow_tag(hash);

	for (__u64 choice = LB_NEAR; choice < LB_CHOICES; choice++) {
		__u32 place = lb_place(hash, choice, state->bucket_count);
		struct lb_bucket *bucket = lb_bucket_at(t, place);

		for (__u64 way = 0; bucket && way < LB_WAYS; way++) {
			__u64 word = LB_READ(bucket->words[way]);

			if (lb_word_tag(word) != tag || !lb_word_is_live(word, now))
				continue;

			const struct lb_flow *flow = lb_record_after(bucket, way, word);
			const struct lb_backend *backend = lb_backend_at(t, flow->backend);

			if (backend && lb_is_request(flow, backend, tuple))
				return place * LB_WAYS + way;
		}
	}
	return LB_NO_SLOT;
}

/*
 * The slot of the live flow that a reply belongs to, or LB_NO_SLOT. A slot that is claiming the
 * tuple passes itself as `claimant`, and learns of any other that holds it, live or not.
 */
LB_SHARED int lb_flow_find_reply(lb_tables_t t, const struct packet_tuple *tuple, __u64 now,
				 int claimant)
{
	const struct lb_state *state = lb_state_at(t, 0);

	if (!state || !tuple)
		return LB_NO_SLOT;

	__u64 hash = lb_hash(state->hash_key, tuple);
	__u32 tag = lb_index_tag(hash);

	for (__u64 choice = LB_NEAR; choice < LB_CHOICES; choice++) {
		const struct lb_line *line =
			lb_index_at(t, lb_place(hash, choice, 2 * state->bucket_count));

		for (__u64 way = 0; line && way < LB_WAYS; way++) {
			__u64 entry = LB_READ(line->words[way]);
			int number = (__u32)entry - 1;
			struct lb_slot slot;

			if (entry >> 32 != tag || number == claimant ||
			    !lb_slot_at(t, number, &slot))
				continue;
			if ((claimant != LB_NO_SLOT || lb_word_is_live(slot.seen, now)) &&
			    lb_is_reply(slot.flow, slot.backend, tuple))
				return number;
		}
	}
	return LB_NO_SLOT;
}

/* Replaces a slot's word if it is still `old`, and keeps the counts of flows. */
LB_INLINE bool lb_slot_move(lb_tables_t t, const struct lb_slot *slot, __u64 old, __u64 new)
{
	struct lb_state *state = lb_state_at(t, 0);

	if (!state || !LB_SWAP(*slot->word, old, new))
		return false;

	enum lb_flow_state from = lb_word_state(old), to = lb_word_state(new);
	int active = (to >= LB_FLOW_OPENING) - (from >= LB_FLOW_OPENING);
	int established = (to >= LB_FLOW_ESTABLISHED) - (from >= LB_FLOW_ESTABLISHED);

	if (active)
		__sync_fetch_and_add(&slot->backend->active, active);
	if (established)
		__sync_fetch_and_add(&state->established, established);
	return true;
}

LB_INLINE void lb_index_remove(lb_tables_t t, __u32 number, struct lb_flow *flow)
{
	__u32 at = flow->index_at - 1;
	struct lb_line *line = flow->index_at ? lb_index_at(t, at / LB_WAYS) : NULL;

	flow->index_at = 0;
	if (line && (__u32)line->words[at % LB_WAYS] == number + 1)
		line->words[at % LB_WAYS] = 0;
}

LB_INLINE __u64 lb_claimed(__u64 now)
{
	return lb_word(0, LB_FLOW_CLAIMED, now + LB_CLAIM_TIMEOUT);
}

/* Ends whatever the slot holds, if its word is still `old`. The slot is then CLAIMED. */
LB_INLINE bool lb_slot_claim(lb_tables_t t, __u32 number, const struct lb_slot *slot, __u64 old,
			     __u64 now)
{
	if (!lb_slot_move(t, slot, old, lb_claimed(now)))
		return false;
	lb_index_remove(t, number, slot->flow);
	return true;
}

/* Frees the slot, if its word is still `old`. */
LB_SHARED int lb_flow_clear(lb_tables_t t, __u32 number, __u64 old, __u64 now)
{
	struct lb_slot slot;

	return lb_slot_at(t, number, &slot) && lb_slot_claim(t, number, &slot, old, now) &&
	       LB_SWAP(*slot.word, lb_claimed(now), 0);
}

/* What it costs to take a slot: the lowest goes first. */
enum lb_rank {
	LB_RANK_EXPIRED,
	LB_RANK_FREE,
	LB_RANK_CLOSED,
	LB_RANK_HALF_OPEN,
	LB_RANK_NEVER,
};

/*
 * 1 if a < b, else 0, for numbers below 2^63. The verifier follows both arms of a branch, so a loop
 * that tallies must have none. The compiler would make one, if it could see what this does.
 */
LB_INLINE __u64 lb_below(__u64 a, __u64 b)
{
	__u64 result = a - b;

	asm("" : "+r"(result));
	result >>= 63;
	asm("" : "+r"(result));
	return result;
}

LB_INLINE enum lb_rank lb_word_rank(__u64 word, __u64 now)
{
	/* For each state, in two bits: how far its rank is below LB_RANK_NEVER. */
	const __u64 evictable = (LB_RANK_NEVER - LB_RANK_CLOSED) << 2 * LB_FLOW_CLOSED |
				(LB_RANK_NEVER - LB_RANK_HALF_OPEN) << 2 * LB_FLOW_OPENING |
				(LB_RANK_NEVER - LB_RANK_HALF_OPEN) << 2 * LB_FLOW_ANSWERED;
	__u64 rank = LB_RANK_NEVER - (evictable >> 2 * lb_word_state(word) & 3);
	__u64 deadline = lb_word_deadline(word);

	return lb_below(now, deadline) * rank + lb_below(deadline, 1) * LB_RANK_FREE;
}

/*
 * A bucket's best way for a new flow, plus LB_WAYS times the cost of using this bucket. The cost
 * follows its load, which keeps buckets level, but light loads tie, so most flows are in their
 * first.
 */
LB_SHARED __u32 lb_bucket_offer(lb_tables_t t, __u32 place, __u64 now)
{
	const struct lb_bucket *bucket = lb_bucket_at(t, place);
	__u64 best = ~0ULL >> 1;
	__u32 active = 0, kept = 0;

	for (__u64 way = 0; bucket && way < LB_WAYS; way++) {
		__u64 word = LB_READ(bucket->words[way]);
		__u64 rank = lb_word_rank(word, now);
		__u64 order = rank << 56 | lb_word_deadline(word) * LB_WAYS | way;

		best += lb_below(order, best) * (order - best);
		active += lb_below(LB_RANK_CLOSED, rank);
		kept += lb_below(LB_RANK_HALF_OPEN, rank);
	}

	__u32 rank = best >> 56;
	__u32 cost = 2 * (active > 2 ? active : 2) + (rank == LB_RANK_CLOSED);

	return (rank >= LB_RANK_HALF_OPEN ? LB_EVICTION_COST + kept : cost) * LB_WAYS +
	       best % LB_WAYS;
}

/* The slot or entry that the cheaper of two places offers. */
LB_INLINE __u32 lb_better_offer(__u32 first, __u32 first_offer, __u32 second, __u32 second_offer)
{
	if (second_offer / LB_WAYS < first_offer / LB_WAYS)
		return second * LB_WAYS + second_offer % LB_WAYS;
	return first * LB_WAYS + first_offer % LB_WAYS;
}

LB_INLINE void lb_note_eviction(struct lb_state *state, const struct lb_backend *backend, __u64 now)
{
	__sync_fetch_and_add(&state->evicted, 1);
	if (backend->protocol == IPPROTO_TCP)
		state->evicting_until[0] = now + 2 * LB_OPENING_TIMEOUT;
	else
		state->evicting_until[1] = now + LB_OPENING_TIMEOUT;
}

LB_INLINE __u32 lb_slot_for(lb_tables_t t, __u64 hash, __u32 count, __u64 now)
{
	__u32 near = lb_place(hash, LB_NEAR, count);
	const struct lb_bucket *bucket = lb_bucket_at(t, near);

	LB_UNROLLED
	for (int way = 0; way < LB_WAYS; way++) {
		if (bucket && lb_word_deadline(LB_READ(bucket->words[way])) <= now)
			return near * LB_WAYS + way;
	}

	__u32 first = lb_place(hash, LB_FAR, count), second = lb_place(hash, LB_FAR_OTHER, count);

	return lb_better_offer(first, lb_bucket_offer(t, first, now), second,
			       lb_bucket_offer(t, second, now));
}

LB_SHARED int lb_flow_try_claim(lb_tables_t t, __u64 hash, __u64 now)
{
	struct lb_state *state = lb_state_at(t, 0);

	if (!state)
		return LB_NO_SLOT;

	__u32 number = lb_slot_for(t, hash, state->bucket_count, now);
	struct lb_slot slot;

	if (!lb_slot_at(t, number, &slot))
		return LB_NO_SLOT;

	enum lb_rank rank = lb_word_rank(slot.seen, now);

	if (rank == LB_RANK_NEVER)
		return LB_LOST_RACE;
	if (LB_READ(state->established) >= state->max_flows &&
	    lb_word_state(slot.seen) < LB_FLOW_ESTABLISHED)
		return LB_NO_SLOT;
	if (!lb_slot_claim(t, number, &slot, slot.seen, now))
		return LB_LOST_RACE;
	if (rank == LB_RANK_HALF_OPEN)
		lb_note_eviction(state, slot.backend, now);
	return number;
}

/* Claims a slot for a tuple of this hash. The result is negative if the table is full. */
LB_INLINE int lb_flow_claim(lb_tables_t t, __u64 hash, __u64 now)
{
	int number = LB_LOST_RACE;

	LB_UNROLLED
	for (int tries = 0; tries < LB_RACE_TRIES; tries++)
		number = number == LB_LOST_RACE ? lb_flow_try_claim(t, hash, now) : number;
	return number;
}

/* A line's number of entries times LB_WAYS, plus a free way if it has one. */
LB_SHARED __u32 lb_index_offer(lb_tables_t t, __u32 place)
{
	const struct lb_line *line = lb_index_at(t, place);
	__u32 used = 0, free_way = 0;

	for (__u64 way = LB_WAYS; line && way-- > 0;) {
		__u32 vacant = lb_below((__u32)LB_READ(line->words[way]), 1);

		used += 1 - vacant;
		free_way += vacant * (way - free_way);
	}
	return (used > 2 ? used : 2) * LB_WAYS + free_way;
}

LB_INLINE __u32 lb_entry_for(lb_tables_t t, __u64 hash, __u32 count)
{
	__u32 near = lb_place(hash, LB_NEAR, count);
	const struct lb_line *line = lb_index_at(t, near);

	LB_UNROLLED
	for (int way = 0; way < LB_WAYS; way++) {
		if (line && !LB_READ(line->words[way]))
			return near * LB_WAYS + way;
	}

	__u32 first = lb_place(hash, LB_FAR, count), second = lb_place(hash, LB_FAR_OTHER, count);

	return lb_better_offer(first, lb_index_offer(t, first), second, lb_index_offer(t, second));
}

/* Makes the reply tuple lead to a claimed slot, unless another CPU takes the entry first. */
LB_SHARED int lb_index_add(lb_tables_t t, __u32 number, const struct packet_tuple *reply)
{
	const struct lb_state *state = lb_state_at(t, 0);
	struct lb_bucket *bucket = lb_bucket_at(t, number / LB_WAYS);

	if (!state || !bucket || !reply)
		return false;

	__u64 hash = lb_hash(state->hash_key, reply);
	__u32 at = lb_entry_for(t, hash, 2 * state->bucket_count);
	struct lb_line *line = lb_index_at(t, at / LB_WAYS);

	if (!line ||
	    !LB_SWAP(line->words[at % LB_WAYS], 0, (__u64)lb_index_tag(hash) << 32 | (number + 1)))
		return false;
	bucket->flows[number % LB_WAYS].index_at = at + 1;
	return true;
}

/* Two slots have entered one reply tuple. The claimant keeps it only if the rival's flow is over.
 */
LB_SHARED int lb_index_contest(lb_tables_t t, __u32 claimant, __u32 rival, __u64 now)
{
	struct lb_slot slot;

	if (!lb_slot_at(t, rival, &slot) || !slot.seen ||
	    (lb_word_rank(slot.seen, now) <= LB_RANK_CLOSED &&
	     lb_flow_clear(t, rival, slot.seen, now)))
		return true;
	if (lb_slot_at(t, claimant, &slot))
		lb_index_remove(t, claimant, slot.flow);
	return false;
}

/*
 * Makes replies lead to a claimed slot, unless an open flow has the same reply tuple. It enters
 * first and looks second, with a swap's barrier between, so two CPUs cannot both get one tuple.
 */
LB_INLINE bool lb_flow_claim_replies(lb_tables_t t, __u32 number, const struct packet_tuple *reply,
				     __u64 now)
{
	bool added = false;

	LB_UNROLLED
	for (int tries = 0; tries < LB_RACE_TRIES; tries++)
		added = added || lb_index_add(t, number, reply);
	if (!added)
		return false;

	int rival = lb_flow_find_reply(t, reply, now, number);

	return rival == LB_NO_SLOT || lb_index_contest(t, number, rival, now);
}

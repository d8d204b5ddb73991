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
 * is absent, and its slot is taken when needed, so the table keeps working with no daemon. That of
 * an established one is first left alone for a while, in which lbd resets its ends.
 *
 * Each swap is a full barrier, so it publishes the record. Readers get at a record only through
 * lb_record_after() or lb_slot_at(), which put their reads after that of the word.
 */
#pragma once

#include "bpf/lb/clients.h"
#include "bpf/lb/guess.h"
#include "bpf/lb/log.h"

#define LB_STATE_BITS 4
#define LB_LOST_RACE (-2)
#define LB_RACE_TRIES 3

#define LB_CLAIM_TIMEOUT LB_SECONDS(3600) /* for a claim by a daemon that was killed */
#define LB_OPENING_TIMEOUT LB_SECONDS(40) /* outlasts the gap between SYNs up to the seventh */
#define LB_CLOSED_TIMEOUT LB_SECONDS(30)
#define LB_TIME_WAIT LB_SECONDS(120) /* a backend's: 60 s on Linux, and this on Windows */
#define LB_HALF_CLOSED_TIMEOUT LB_SECONDS(120)
#define LB_RESET_GRACE LB_SECONDS(30)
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

LB_INLINE __u64 lb_idle_timeout(const struct lb_flow *flow, const struct lb_backend *backend)
{
	if (lb_protocol(flow, backend) != backend->protocol)
		return (__u64)backend->other_idle_ticks_16 * 16;
	return (__u64)backend->idle_ticks_16 * 16;
}

/* Whether the backend sees other ports or numbers than the client uses. */
LB_INLINE bool lb_is_disguised(const struct lb_flow *flow)
{
	return flow->forward == LB_FORWARD_FULLNAT || flow->source_port != flow->client_port ||
	       flow->shift;
}

/* How long a flow lasts in a state without a packet. */
LB_INLINE __u64 lb_timeout(enum lb_flow_state state, const struct lb_flow *flow,
			   const struct lb_backend *backend)
{
	__u64 idle = lb_idle_timeout(flow, backend);

	if (state == LB_FLOW_ESTABLISHED || !lb_is_tcp(flow, backend))
		return idle;
	/* With direct return, a flow that the client has closed may be only half closed. */
	if (state == LB_FLOW_CLOSED && flow->forward != LB_FORWARD_DSR)
		return lb_is_disguised(flow) ? LB_TIME_WAIT : LB_CLOSED_TIMEOUT;
	if (state == LB_FLOW_OPENING || state == LB_FLOW_ANSWERED)
		return LB_OPENING_TIMEOUT;
	return state == LB_FLOW_BACKEND_CLOSED && idle > LB_HALF_CLOSED_TIMEOUT
		       ? LB_HALF_CLOSED_TIMEOUT
		       : idle;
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

/* The verifier walks a loop turn by turn, so that over the ways has a function of its own. */
LB_SHARED int lb_bucket_find(lb_tables_t t, __u32 place, __u32 tag,
			     const struct packet_tuple *tuple, __u64 now)
{
	struct lb_bucket *bucket = lb_bucket_at(t, place);

	for (__u64 way = 0; bucket && tuple && way < LB_WAYS; way++) {
		__u64 word = LB_READ(bucket->words[way]);

		if (lb_word_tag(word) != tag || !lb_word_is_live(word, now))
			continue;

		const struct lb_flow *flow = lb_record_after(bucket, way, word);
		const struct lb_backend *backend = lb_backend_at(t, flow->backend);

		if (backend && lb_is_request(t, flow, backend, tuple))
			return place * LB_WAYS + way;
	}
	return LB_NO_SLOT;
}

/* False if the table surely has no flow of this hash. */
LB_SHARED int lb_may_have(lb_tables_t t, __u64 hash)
{
	const struct lb_state *state = lb_state_at(t, 0);

	if (!state)
		return false;
	lb_fetch_far_buckets(t, state, hash);
	return state->extents_added || lb_guess_request(t, state, hash) != LB_NO_SLOT;
}

/* The slot of the live flow that a client's packet belongs to, or LB_NO_SLOT. */
LB_SHARED int lb_flow_find(lb_tables_t t, const struct packet_tuple *tuple, __u64 now)
{
	const struct lb_state *state = lb_state_at(t, 0);

	if (!state || !tuple)
		return LB_NO_SLOT;

	__u64 hash = lb_hash(state->hash_key, tuple);

	if (!lb_may_have(t, hash))
		return LB_NO_SLOT;

	int number =
		lb_bucket_find(t, lb_place(state, hash, LB_NEAR, 1), lb_flow_tag(hash), tuple, now);

	for (__u64 choice = LB_FAR; number == LB_NO_SLOT && choice < LB_CHOICES_MAX; choice++) {
		number = lb_bucket_find(t, lb_place(state, hash, choice, 1), lb_flow_tag(hash),
					tuple, now);
		if (lb_is_last_choice(state, choice))
			break;
	}
	return number;
}

/* `wanted` is an entry's tag, above that of the entry to pass over. With `now` 0, any flow is live.
 */
LB_SHARED int lb_line_find(lb_tables_t t, __u32 place, __u64 wanted,
			   const struct packet_tuple *tuple, __u64 now)
{
	const struct lb_line *line = lb_index_at(t, place);

	for (__u64 way = 0; line && tuple && way < LB_WAYS; way++) {
		__u64 entry = LB_READ(line->words[way]);
		struct lb_slot slot;

		if (entry >> 32 != wanted >> 32 || entry == wanted ||
		    !lb_slot_at(t, (__u32)entry - 1, &slot))
			continue;
		if ((!now || lb_word_is_live(slot.seen, now)) &&
		    lb_is_reply(slot.flow, slot.backend, tuple))
			return (__u32)entry - 1;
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
	__u64 wanted = (__u64)lb_index_tag(hash) << 32 | (__u32)(claimant + 1);

	now = claimant == LB_NO_SLOT ? now : 0;

	int number = lb_line_find(t, lb_place(state, hash, LB_NEAR, 2), wanted, tuple, now);

	for (__u64 choice = LB_FAR; number == LB_NO_SLOT && choice < LB_CHOICES_MAX; choice++) {
		number = lb_line_find(t, lb_place(state, hash, choice, 2), wanted, tuple, now);
		if (lb_is_last_choice(state, choice))
			break;
	}
	return number;
}

/* Replaces a slot's word if it is still `old`, and keeps the counts of flows but the client's. */
LB_INLINE bool lb_slot_swap(lb_tables_t t, const struct lb_slot *slot, __u64 old, __u64 new)
{
	if (!LB_SWAP(*slot->word, old, new))
		return false;

	enum lb_flow_state from = lb_word_state(old), to = lb_word_state(new);
	int active = (to >= LB_FLOW_OPENING) - (from >= LB_FLOW_OPENING);
	int established = (to >= LB_FLOW_ESTABLISHED) - (from >= LB_FLOW_ESTABLISHED);

	if (active)
		__sync_fetch_and_add(&slot->backend->active, active);
	if (!established)
		return true;

	struct lb_state *state = lb_state_at(t, 0);
	struct lb_quota *quota = lb_quota_at(t, slot->backend->service);

	if (state && quota) {
		__sync_fetch_and_add(&state->established, established);
		__sync_fetch_and_add(&quota->established, established);
	}
	return true;
}

/*
 * The same, with the client's count. That rises before the swap and falls after it, so that it
 * never falls first. The affinity time runs from the end of the client's last flow.
 */
LB_SHARED int lb_word_move(lb_tables_t t, __u64 *word, struct lb_flow *flow, __u64 old, __u64 new)
{
	struct lb_backend *backend = flow ? lb_backend_at(t, flow->backend) : NULL;

	if (!word || !backend)
		return false;

	const struct lb_slot *slot = &(struct lb_slot){ word, old, flow, backend };
	bool was_active = lb_word_state(old) >= LB_FLOW_OPENING;

	if (!slot->flow->counted || was_active == (lb_word_state(new) >= LB_FLOW_OPENING))
		return lb_slot_swap(t, slot, old, new);

	__u64 client = lb_client_hash(t, backend->service, &flow->client);

	if (!was_active)
		lb_client_hold(t, client, slot->flow->backend,
			       lb_word_state(old) == LB_FLOW_CLAIMED);

	bool moved = lb_slot_swap(t, slot, old, new);

	if (moved == was_active)
		lb_affinity_renew(t, client, lb_client_release(t, client));
	return moved;
}

LB_INLINE bool lb_slot_move(lb_tables_t t, const struct lb_slot *slot, __u64 old, __u64 new)
{
	return lb_word_move(t, slot->word, slot->flow, old, new);
}

LB_SHARED int lb_line_forget(lb_tables_t t, __u32 place, __u32 number)
{
	struct lb_line *line = lb_index_at(t, place);

	for (__u64 way = 0; line && way < LB_WAYS; way++) {
		if ((__u32)LB_READ(line->words[way]) == number + 1) {
			line->words[way] = 0;
			return true;
		}
	}
	return false;
}

/* A wide flow has no room to note where its entry is. */
LB_SHARED int lb_index_forget(lb_tables_t t, __u32 number, const struct lb_flow *flow)
{
	const struct lb_state *state = lb_state_at(t, 0);
	const struct lb_backend *backend = flow ? lb_backend_at(t, flow->backend) : NULL;

	if (!state || !backend || flow->forward == LB_FORWARD_DSR)
		return 0;

	__u64 hash = lb_reply_hash(state, flow, backend);

	for (__u64 choice = LB_NEAR; choice < LB_CHOICES_MAX; choice++) {
		if (lb_line_forget(t, lb_place(state, hash, choice, 2), number) ||
		    lb_is_last_choice(state, choice))
			break;
	}
	return 0;
}

LB_INLINE void lb_index_remove(lb_tables_t t, __u32 number, struct lb_flow *flow)
{
	if (flow->wide) {
		lb_index_forget(t, number, flow);
		return;
	}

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

/* Reports the flow that had this word. One of UDP ended with its last datagram. */
LB_SHARED int lb_log_claimed(lb_tables_t t, __u32 number, const struct lb_flow *flow, __u64 word,
			     __u64 now)
{
	const struct lb_backend *backend = flow ? lb_backend_at(t, flow->backend) : NULL;

	if (!backend)
		return 0;

	__u64 deadline = lb_word_deadline(word);
	enum lb_ending ending = deadline <= now ? LB_END_IDLE : LB_END_EVICTED;

	if (!lb_is_tcp(flow, backend)) {
		deadline -= lb_idle_timeout(flow, backend);
		ending = lb_word_state(word) == LB_FLOW_CLOSED ? LB_END_CLOSED : ending;
	}
	return lb_log_end(t, number, flow, ending, lb_least(now, deadline));
}

/* For a slot that has just been claimed, and had this word. */
LB_SHARED int lb_slot_vacate(lb_tables_t t, __u32 number, struct lb_flow *flow, __u64 word,
			     __u64 now)
{
	if (!flow)
		return 0;
	lb_index_remove(t, number, flow);
	if (flow->logged && lb_word_state(word) != LB_FLOW_CLAIMED)
		lb_log_claimed(t, number, flow, word, now);
	return 0;
}

/* Ends whatever the slot holds, if its word is still `old`. The slot is then CLAIMED. */
LB_INLINE bool lb_slot_claim(lb_tables_t t, __u32 number, const struct lb_slot *slot, __u64 old,
			     __u64 now)
{
	if (!lb_slot_move(t, slot, old, lb_claimed(now)))
		return false;
	if (old)
		lb_slot_vacate(t, number, slot->flow, old, now);
	return true;
}

/* Frees the slot, if its word is still `old`. */
LB_SHARED int lb_flow_clear(lb_tables_t t, __u32 number, __u64 old, __u64 now)
{
	struct lb_slot slot;

	return lb_slot_at(t, number, &slot) && lb_slot_claim(t, number, &slot, old, now) &&
	       LB_SWAP(*slot.word, lb_claimed(now), 0);
}

/*
 * Closes the flow and parts it from its client, whose tuple is then free for another. It keeps its
 * port, and takes what its backend still sends. Returns whether its word was still `old`.
 */
LB_SHARED int lb_flow_retire(lb_tables_t t, __u32 number, __u64 old, __u64 now)
{
	struct lb_slot slot;

	if (!lb_slot_at(t, number, &slot))
		return false;

	__u64 deadline = lb_is_tcp(slot.flow, slot.backend) && lb_word_state(old) == LB_FLOW_CLOSED
				 ? lb_word_deadline(old)
				 : now + LB_CLOSED_TIMEOUT;

	if (!lb_slot_move(t, &slot, old, lb_word(lb_word_tag(old) ^ 1, LB_FLOW_CLOSED, deadline)))
		return false;
	if (slot.flow->logged)
		lb_log_end(t, number, slot.flow, LB_END_RETRIED, now);
	return true;
}

LB_INLINE bool lb_is_retired(lb_tables_t t, const struct lb_flow *flow, __u64 word)
{
	return lb_word_state(word) == LB_FLOW_CLOSED &&
	       lb_word_tag(word) != lb_flow_own_tag(t, flow);
}

/* What it costs to take a slot: the lowest goes first. */
enum lb_rank {
	LB_RANK_EXPIRED,
	LB_RANK_FREE,
	LB_RANK_CLOSED,
	LB_RANK_HALF_OPEN,
	LB_RANK_NEVER,
};

LB_INLINE __u64 lb_word_kept_until(__u64 word)
{
	return lb_word_deadline(word) +
	       lb_below(LB_FLOW_ANSWERED, lb_word_state(word)) * LB_RESET_GRACE;
}

LB_INLINE enum lb_rank lb_word_rank(__u64 word, __u64 now)
{
	/* For each state, in two bits: how far its rank is below LB_RANK_NEVER. */
	const __u64 evictable = (LB_RANK_NEVER - LB_RANK_CLOSED) << 2 * LB_FLOW_CLOSED |
				(LB_RANK_NEVER - LB_RANK_HALF_OPEN) << 2 * LB_FLOW_OPENING |
				(LB_RANK_NEVER - LB_RANK_HALF_OPEN) << 2 * LB_FLOW_ANSWERED;
	__u64 rank = LB_RANK_NEVER - (evictable >> 2 * lb_word_state(word) & 3);
	__u64 deadline = lb_word_kept_until(word);

	return lb_below(now, deadline) * rank + lb_below(deadline, 1) * LB_RANK_FREE;
}

/*
 * A bucket's best way for a new flow, plus LB_WAYS times the cost of using this bucket. The cost
 * follows its load, which keeps buckets level. The flow's first way is free of cost in a bucket
 * that is at most half full, so most flows get that.
 */
LB_SHARED __u32 lb_bucket_offer(lb_tables_t t, __u32 place, __u64 hash, __u64 now)
{
	const struct lb_bucket *bucket = lb_bucket_at(t, place);
	__u64 best = ~0ULL >> 1;
	__u32 active = 0, kept = 0;

	for (__u64 way = 0; bucket && way < LB_WAYS; way++) {
		__u64 word = LB_READ(bucket->words[way]);
		__u64 rank = lb_word_rank(word, now);
		__u64 order = rank << 56 | lb_word_deadline(word) * LB_WAYS | way;

		best = lb_least(order, best);
		active += lb_below(LB_RANK_CLOSED, rank);
		kept += lb_below(LB_RANK_HALF_OPEN, rank);
	}

	if (bucket && active <= LB_WAYS / 2 &&
	    lb_word_kept_until(LB_READ(bucket->words[lb_first_way(hash)])) <= now)
		return lb_first_way(hash);

	__u32 rank = best >> 56;
	__u32 cost = 2 * (active > 2 ? active : 2) + (rank == LB_RANK_CLOSED);

	return (rank >= LB_RANK_HALF_OPEN ? LB_EVICTION_COST + kept : cost) * LB_WAYS +
	       best % LB_WAYS;
}

/* Sorts a place's offer by its cost, and then by the choice. The low half is the slot or entry. */
LB_INLINE __u64 lb_bid(__u64 choice, __u32 place, __u32 offer)
{
	return (__u64)(__u16)(offer / LB_WAYS) << 40 | choice << 32 |
	       (place * LB_WAYS + offer % LB_WAYS);
}

LB_INLINE void lb_note_eviction(struct lb_state *state, const struct lb_slot *slot, __u64 now)
{
	__sync_fetch_and_add(&state->evicted, 1);
	if (lb_is_tcp(slot->flow, slot->backend))
		state->evicting_until[0] = now + 2 * LB_OPENING_TIMEOUT;
	else
		state->evicting_until[1] = now + LB_OPENING_TIMEOUT;
}

LB_SHARED __u32 lb_slot_for(lb_tables_t t, __u64 hash, __u64 now)
{
	const struct lb_state *state = lb_state_at(t, 0);
	__u64 best = ~0ULL >> 1;

	if (!state)
		return best;

	__u32 place = lb_place(state, hash, LB_NEAR, 1);
	const struct lb_bucket *bucket = lb_first_bucket_at(t, place);

	for (__u64 turn = 0; bucket && turn < LB_WAYS; turn++) {
		__u64 way = lb_first_way(hash + turn);

		if (lb_word_kept_until(LB_READ(bucket->words[way])) <= now)
			return place * LB_WAYS + way;
	}
	for (__u64 choice = LB_FAR; choice < LB_CHOICES_MAX; choice++) {
		place = lb_place(state, hash, choice, 1);
		best = lb_least(best, lb_bid(choice, place, lb_bucket_offer(t, place, hash, now)));
		if (!(best >> 40) || lb_is_last_choice(state, choice))
			break;
	}
	return best;
}

LB_SHARED int lb_flow_try_claim(lb_tables_t t, __u64 hash, __u64 now)
{
	struct lb_state *state = lb_state_at(t, 0);

	if (!state)
		return LB_NO_SLOT;

	__u32 number = lb_slot_for(t, hash, now);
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
		lb_note_eviction(state, &slot, now);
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

LB_SHARED __u32 lb_entry_for(lb_tables_t t, __u64 hash)
{
	const struct lb_state *state = lb_state_at(t, 0);
	__u64 best = ~0ULL >> 1;

	if (!state)
		return best;

	__u32 place = lb_place(state, hash, LB_NEAR, 2);
	const struct lb_line *line = lb_first_index_at(t, place);

	lb_fetch_far_lines(t, state, hash);
	for (__u64 way = 0; line && way < LB_WAYS; way++) {
		if (!LB_READ(line->words[way]))
			return place * LB_WAYS + way;
	}
	for (__u64 choice = LB_FAR; choice < LB_CHOICES_MAX; choice++) {
		place = lb_place(state, hash, choice, 2);
		best = lb_least(best, lb_bid(choice, place, lb_index_offer(t, place)));
		if (lb_is_last_choice(state, choice))
			break;
	}
	return best;
}

/* Makes the reply tuple lead to a claimed slot, unless another CPU takes the entry first. */
LB_SHARED int lb_index_add(lb_tables_t t, __u32 number, const struct packet_tuple *reply)
{
	const struct lb_state *state = lb_state_at(t, 0);
	struct lb_bucket *bucket = lb_bucket_at(t, number / LB_WAYS);

	if (!state || !bucket || !reply)
		return false;

	__u64 hash = lb_hash(state->hash_key, reply);
	__u32 at = lb_entry_for(t, hash);
	struct lb_line *line = lb_index_at(t, at / LB_WAYS);

	if (!line ||
	    !LB_SWAP(line->words[at % LB_WAYS], 0, (__u64)lb_index_tag(hash) << 32 | (number + 1)))
		return false;
	if (!bucket->flows[number % LB_WAYS].wide)
		bucket->flows[number % LB_WAYS].index_at = at + 1;
	return true;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One balancer's side of the sync protocol, with no socket, timer or clock of its own.
 *
 * All balancers are equals. Each announces what its own datapath does to a flow, and lists all that
 * it holds when a peer asks. A list also shows which of our copies from that peer are left over
 * from flows whose end we missed.
 */
#pragma once

#include "act/sync_affinity.h"
#include "decide/sync_peers.h"

#define SYNC_BALANCERS_MAX SYNC_ORIGIN_UNKNOWN

struct sync_counts {
	uint64_t messages_sent, messages_received, messages_from_ipvs;
	uint64_t malformed, other_version, other_id; /* messages */
	uint64_t entries_sent, entries[SYNC_RESULTS];
	uint64_t lists_sent;
};

/* The places of the slots that a peer has spoken of since its list began. */
struct sync_sweep {
	uint8_t *mentioned; /* or NULL */
	uint32_t slots, next;
	bool due;
	uint32_t discards; /* the peer's, at the end of the list */
};

struct sync_list {
	bool wanted, running;
	uint64_t begun_ns, affinity_cursor;
	bool affinity_done;
	uint32_t next;
};

struct sync_exchange {
	/* The caller sets these, and zeroes the rest. */
	const struct registry *registry;
	void (*send)(void *context, const void *message, size_t bytes);
	void *context;
	size_t message_bytes;
	uint8_t sync_id;

	struct sync_counts counts;
	struct sync_peer peers[SYNC_BALANCERS_MAX]; /* by origin, so the first is unused */
	struct sync_sweep sweeps[SYNC_BALANCERS_MAX];
	struct sync_affinity affinity;
	struct sync_handovers handovers;
	struct sync_list list;
	struct sync_writer writer;
	uint32_t sequence;
	uint64_t sent_ns;
	bool urgent; /* a message is to go, even an empty one */
};

void sync_exchange_start(struct sync_exchange *exchange);
void sync_exchange_stop(struct sync_exchange *exchange);

/* What these three have to say waits for sync_exchange_step(), unless it fills a message. */
void sync_exchange_receive(struct sync_exchange *exchange, const void *message, size_t bytes,
			   const struct address *sender, uint64_t now_ns);
void sync_exchange_report(struct sync_exchange *exchange, const struct lb_sync_event *event,
			  uint64_t now_ns);
/* Returns true if the flow is discarded, and a peer is there to judge whether it is over. */
bool sync_exchange_report_end(struct sync_exchange *exchange, const struct lb_flow *flow,
			      uint64_t now_ns);

/* Some events were lost: makes the peers notice. */
void sync_exchange_skip(struct sync_exchange *exchange);
/* Asks every peer for its list again. */
void sync_exchange_relearn(struct sync_exchange *exchange);

/* Does a bounded amount of work, and sends what is due. Call it at least every SYNC_BEACON_NS. */
void sync_exchange_step(struct sync_exchange *exchange, uint64_t now_ns);
/* Whether another step should follow soon. */
bool sync_exchange_is_busy(const struct sync_exchange *exchange);

size_t sync_exchange_count_peers(const struct sync_exchange *exchange, enum sync_peer_state state,
				 uint64_t now_ns);

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whether we hold all that another balancer has announced. Messages are numbered, so a loss shows.
 * We then ask for a list of all its flows, until one has arrived whole.
 */
#pragma once

#include "observe/sync_wire.h"
#include "common/config/units.h"

#define SYNC_BEACON_NS NS_PER_S
#define SYNC_SILENCE_NS (5 * SYNC_BEACON_NS)

enum sync_peer_state {
	SYNC_PEER_BEHIND,  /* we have missed something */
	SYNC_PEER_LISTING, /* its list is arriving */
	SYNC_PEER_IN_STEP,
	SYNC_PEER_SILENT,
};

extern const char *const sync_peer_state_names[];

/* Starts zeroed. */
struct sync_peer {
	struct address address;
	uint64_t heard_ns; /* or 0 */
	uint32_t next_sequence;
	enum sync_peer_state state; /* as of then */
	uint64_t gaps;
};

/* Call the first before a message's entries are applied, and the second after. */
void sync_peer_hear(struct sync_peer *peer, const struct sync_beacon *beacon, uint64_t now_ns);
/* Returns whether this message has completed a list. */
bool sync_peer_heard(struct sync_peer *peer, const struct sync_beacon *beacon);

/* Returns true, once, if it has fallen silent before we had all its flows. */
bool sync_peer_is_lost(struct sync_peer *peer, uint64_t now_ns);

enum sync_peer_state sync_peer_state(const struct sync_peer *peer, uint64_t now_ns);

// SPDX-License-Identifier: BSD-2-Clause
#include "decide/sync_peers.h"

const char *const sync_peer_state_names[] = {
	[SYNC_PEER_BEHIND] = "behind",
	[SYNC_PEER_LISTING] = "learning",
	[SYNC_PEER_IN_STEP] = "in_step",
	[SYNC_PEER_SILENT] = "silent",
};

void sync_peer_hear(struct sync_peer *peer, const struct sync_beacon *beacon, uint64_t now_ns)
{
	if (peer->heard_ns &&
	    (beacon->sequence != peer->next_sequence || peer->state == SYNC_PEER_SILENT)) {
		peer->state = SYNC_PEER_BEHIND;
		peer->gaps++;
	}
	if (beacon->flags & SYNC_LIST_BEGINS && peer->state == SYNC_PEER_BEHIND)
		peer->state = SYNC_PEER_LISTING;
	peer->next_sequence = beacon->sequence + 1;
	peer->heard_ns = now_ns;
}

bool sync_peer_heard(struct sync_peer *peer, const struct sync_beacon *beacon)
{
	if (!(beacon->flags & SYNC_LIST_ENDS) || peer->state != SYNC_PEER_LISTING)
		return false;
	peer->state = SYNC_PEER_IN_STEP;
	return true;
}

bool sync_peer_is_lost(struct sync_peer *peer, uint64_t now_ns)
{
	if (!peer->heard_ns || peer->state == SYNC_PEER_SILENT ||
	    sync_peer_state(peer, now_ns) != SYNC_PEER_SILENT)
		return false;

	bool lost = peer->state != SYNC_PEER_IN_STEP;

	peer->state = SYNC_PEER_SILENT;
	return lost;
}

enum sync_peer_state sync_peer_state(const struct sync_peer *peer, uint64_t now_ns)
{
	return peer->heard_ns && now_ns - peer->heard_ns < SYNC_SILENCE_NS ? peer->state
									   : SYNC_PEER_SILENT;
}

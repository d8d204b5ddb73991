/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The datapath's part in sharing flows with other balancers: it reports what changes to lbd, and
 * makes a copy its own when a packet of that flow comes here. See act/sync.h in lbd.
 */
#pragma once

#include "bpf/lb/job.h"
#include "bpf/lb/flow.h"
#include "bpf/lb/sync_event.h"

#define LB_SYNC_RING_BYTES (2 << 20)
/* How far a client may have come since a copy's numbers were noted, for its RST to be believed. */
#define LB_SYNC_RESET_WINDOW (1U << 23)

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, LB_SYNC_RING_BYTES);
} lb_sync_ring SEC(".maps");

bool lb_sync_on;
__u64 lb_sync_overflows;
/* Until then a flow that is unknown may yet be learned, so its packets get no RST. */
__u64 lb_sync_learning_until;

/* Half-open flows get a quarter of the ring, so that a SYN flood crowds out no other. */
LB_SHARED int lb_sync_report(const struct lb_flow *flow, __u64 word)
{
	enum lb_flow_state state = lb_word_state(word);

	if (!flow || ((state == LB_FLOW_OPENING || state == LB_FLOW_ANSWERED) &&
		      bpf_ringbuf_query(&lb_sync_ring, BPF_RB_AVAIL_DATA) > LB_SYNC_RING_BYTES / 4))
		return 0;

	struct lb_sync_event *event = bpf_ringbuf_reserve(&lb_sync_ring, sizeof(*event), 0);

	if (!event) {
		__sync_fetch_and_add(&lb_sync_overflows, 1);
		return 0;
	}
	event->flow = *flow;
	event->word = word;
	bpf_ringbuf_submit(event, 0);
	return 0;
}

/* For a flow's first packet. */
LB_INLINE void lb_sync_opened(const struct lb_slot *slot)
{
	if (lb_sync_on && lb_sync_is_shared(slot->flow, slot->backend, slot->seen))
		lb_sync_report(slot->flow, slot->seen);
}

/* For a packet that has changed a flow's word. The tag spreads the flows' renewals over time. */
LB_INLINE void lb_sync_moved(const struct lb_slot *slot, __u64 old, __u64 new, __u64 now)
{
	if (!lb_sync_on || !lb_sync_is_shared(slot->flow, slot->backend, new))
		return;

	__u64 period = (lb_word_deadline(new) - now) / LB_SYNC_RENEWALS + 1;
	__u64 phase = period * lb_word_tag(new) >> LB_TAG_BITS;

	/* A young UDP flow opens and closes with each exchange. Its first answer is news enough. */
	if (!lb_is_tcp(slot->flow, slot->backend) && lb_word_state(new) < LB_FLOW_ESTABLISHED &&
	    slot->flow->datagrams > 1)
		return;
	if (lb_word_state(old) != lb_word_state(new) ||
	    (lb_word_deadline(old) + phase) / period < (lb_word_deadline(new) + phase) / period)
		lb_sync_report(slot->flow, new);
}

/*
 * For each packet of a flow, before it is followed. A copy's sequence numbers are old, and IPVS
 * gives none, so the first packet supplies them. Returns whether the flow was a copy.
 */
LB_INLINE bool lb_sync_adopt(struct lb_flow *flow, const struct packet *packet, bool reply)
{
	if (!flow->origin)
		return false;
	if (packet->tuple.protocol == IPPROTO_TCP) {
		if (packet->tcp_flags & PACKET_RST) {
			if (!reply && packet->tcp_seq - flow->client_next < LB_SYNC_RESET_WINDOW)
				flow->client_next = packet->tcp_seq;
			return false;
		}
		if ((packet->tcp_flags & (PACKET_SYN | PACKET_ACK)) != PACKET_ACK)
			return false;
		flow->client_next = reply ? packet->tcp_ack : packet->tcp_seq;
		flow->backend_next = reply ? packet->tcp_seq : packet->tcp_ack;
	}
	flow->origin = 0;
	return true;
}

/* After such a packet was followed: tells the others where the flow is now. */
LB_INLINE void lb_sync_adopted(const struct lb_slot *slot)
{
	if (lb_sync_on)
		lb_sync_report(slot->flow, LB_READ(*slot->word));
}

LB_INLINE bool lb_sync_is_learning(const struct lb_job *job)
{
	return job->now < lb_sync_learning_until;
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Gives a QUIC connection its old backend when it comes from a new address.
 *
 * A client that a NAT has moved goes on with the same connection id, so the ids in use are noted in
 * the affinity table. A short header does not say how long its id is: a flow's backend_next has the
 * length from its last long header, and the service has a bit for each length in use. A client that
 * moves of its own accord takes a fresh id, which helps only if the server has put its own in it.
 */
#pragma once

#include "bpf/lb/track.h"
#include "bpf/lb/marks.h"

#define LB_QUIC_LONG 0x80
#define LB_QUIC_LONG_ID_AT 6
#define LB_QUIC_ID_BYTES_MIN 4
#define LB_QUIC_ID_BYTES_USED 16
#define LB_QUIC_START_BYTES 24 /* any packet with an id that long has as many */
#define LB_QUIC_RENEWALS 4     /* of a noted id, in each idle timeout */

/* The packet's start is put here in job->header, so that a short header's id is aligned. */
#define LB_QUIC_AT 7

LB_INLINE bool lb_quic_load(void *ctx, bool xdp, struct lb_job *job)
{
	__u32 offset = job->packet.l4_offset + sizeof(struct udphdr);
	void *to = &job->header.bytes[LB_QUIC_AT];

	return lb_payload_bytes(&job->packet) >= LB_QUIC_START_BYTES &&
	       !(xdp ? bpf_xdp_load_bytes(ctx, offset, to, LB_QUIC_START_BYTES)
		     : bpf_skb_load_bytes(ctx, offset, to, LB_QUIC_START_BYTES));
}

/* A mask for the first bytes of a word, as it lies in memory. */
LB_INLINE __u64 lb_first_bytes(__s64 bytes)
{
	if (bytes <= 0)
		return 0;
	return bytes >= 8 ? ~0ULL : bpf_cpu_to_be64(~(~0ULL >> 8 * bytes));
}

/* Of the first bytes of a short header's id. */
LB_SHARED __u64 lb_quic_hash(const struct lb_job *job, __u32 bytes)
{
	const struct lb_state *state = lb_state_at(LB_TABLES, 0);

	if (!job || !state)
		return 0;

	union packet_address id = { .halves = { job->header.halves[1] & lb_first_bytes(bytes),
						job->header.halves[2] &
							lb_first_bytes(bytes - 8LL) } };

	return lb_hash_parts(state->hash_key, id.words, id.words, bytes, job->plan.service,
			     LB_QUIC_ID_PROTOCOL);
}

/* For a request of the plan's flow. Its client_next tells which id was last noted, and when. */
LB_SHARED int lb_quic_note(const struct lb_job *job)
{
	struct lb_service *service = job ? lb_service_at(LB_TABLES, job->plan.service) : NULL;
	struct lb_slot slot;

	if (!service || !lb_slot_at(LB_TABLES, job->plan.slot, &slot))
		return 0;
	if (job->header.bytes[LB_QUIC_AT] & LB_QUIC_LONG) {
		slot.flow->backend_next =
			lb_least(job->header.bytes[LB_QUIC_AT + LB_QUIC_LONG_ID_AT - 1],
				 LB_QUIC_ID_BYTES_USED);
		return 0;
	}

	__u32 bytes = slot.flow->backend_next;

	if (bytes < LB_QUIC_ID_BYTES_MIN || bytes > LB_QUIC_ID_BYTES_USED)
		return 0;

	__u64 hash = lb_quic_hash(job, bytes), idle = lb_idle_timeout(slot.flow, slot.backend);
	__u32 noted = hash + job->now / (idle / LB_QUIC_RENEWALS + 1);

	if (slot.flow->client_next == noted)
		return 0;
	slot.flow->client_next = noted;
	if (!(service->quic_lengths >> (bytes - LB_QUIC_ID_BYTES_MIN) & 1))
		service->quic_lengths |= 1 << (bytes - LB_QUIC_ID_BYTES_MIN);
	return lb_affinity_store(LB_TABLES, hash, job->plan.backend,
				 job->now + idle + idle / LB_QUIC_RENEWALS);
}

/* Makes a backend the new flow's if it can go on with the connection, as a draining one can. */
LB_SHARED int lb_quic_resume(struct lb_job *job, __u32 id, __u32 id_bytes)
{
	const struct lb_backend *backend = lb_backend_at(LB_TABLES, id);

	if (!job || !backend || backend->service != job->plan.service || backend->sheds_udp ||
	    (backend->state != LB_BACKEND_OPEN && backend->state != LB_BACKEND_SHUT))
		return false;
	job->opening.backend = id;
	job->packet.tcp_ack = id_bytes; /* which becomes the flow's backend_next */
	return true;
}

/* The backend whose own id follows the first byte of the connection's, or 0. */
LB_SHARED __u32 lb_quic_owner(const struct lb_job *job, __u32 bytes)
{
	if (!job)
		return 0;

	__u64 high = bpf_be64_to_cpu(job->header.halves[1]),
	      low = bpf_be64_to_cpu(job->header.halves[2]);
	union packet_address id = {
		.halves = { bpf_cpu_to_be64(high << 8 | low >> 56) & lb_first_bytes(bytes),
			    bpf_cpu_to_be64(low << 8) & lb_first_bytes(bytes - 8LL) }
	};
	struct lb_endpoint_key key = lb_quic_id_key(job->plan.service, &id);
	const struct lb_endpoint *owner = bpf_map_lookup_elem(&lb_endpoints, &key);

	return owner ? owner->service : 0;
}

/* For a packet that is about to open a flow. A long header begins a connection, which may go
 * anywhere. */
LB_SHARED int lb_quic_recall(struct lb_job *job)
{
	const struct lb_service *service = job ? lb_service_at(LB_TABLES, job->plan.service) : NULL;

	if (!service || job->header.bytes[LB_QUIC_AT] & LB_QUIC_LONG)
		return false;
	if (service->quic_id_bytes &&
	    lb_quic_resume(job, lb_quic_owner(job, service->quic_id_bytes), 0))
		return true;
	for (__u64 bytes = LB_QUIC_ID_BYTES_MIN; bytes <= LB_QUIC_ID_BYTES_USED; bytes++) {
		if (service->quic_lengths >> (bytes - LB_QUIC_ID_BYTES_MIN) & 1 &&
		    lb_quic_resume(
			    job, lb_affinity_recall(LB_TABLES, lb_quic_hash(job, bytes), job->now),
			    bytes))
			return true;
	}
	return false;
}

LB_INLINE bool lb_opens_quic(const struct lb_job *job)
{
	const struct lb_service *service = lb_service_at(LB_TABLES, job->plan.service);

	return service && service->quic && job->packet.tuple.protocol == IPPROTO_UDP;
}

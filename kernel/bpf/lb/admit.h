/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Decides on a packet for a service that has no flow, and keeps the datapath's counters. */
#pragma once

#include "bpf/lb/track.h"
#include "bpf/lb/open.h"

LB_SHARED int lb_is_allowed(__u32 service_id, const struct packet_tuple *tuple)
{
	const struct lb_service *service = lb_service_at(LB_TABLES, service_id);

	if (!service || !tuple || service->access == LB_ACCESS_OPEN)
		return true;

	struct lb_access_key key = {
		.bits = 32 + 128, .service = lb_access_list(service_id, tuple->ipv6, &service->key)
	};

	__builtin_memcpy(key.client, tuple->src.words, sizeof(key.client));

	const __u32 *allowed = bpf_map_lookup_elem(&lb_access, &key);

	return allowed ? *allowed : service->access == LB_ACCESS_UNLESS_DENIED;
}

/* A range of ports may hold those that the host gives its own clients, such as its resolver. */
LB_INLINE bool lb_is_lent(const struct packet_tuple *tuple)
{
	const struct lb_state *state = lb_state_at(LB_TABLES, 0);

	return state && state->ports[tuple->dst_port] & LB_PORT_EPHEMERAL;
}

/* Releases the socket. */
LB_INLINE bool lb_is_connected(struct bpf_sock *socket, const struct packet_tuple *tuple,
			       const bool tcp)
{
	if (!socket)
		return false;

	__u32 state = socket->state;

	/* The two lookups give different types, which the verifier lets no instruction share. */
	asm volatile("" : "+r"(state) : "i"(tcp) : "memory");
	bpf_sk_release(socket);
	return tcp ? state != BPF_TCP_LISTEN : state == BPF_TCP_ESTABLISHED || lb_is_lent(tuple);
}

/* Whether a connection of this host has the tuple, as after taking a port over from a proxy. */
LB_INLINE bool lb_socket_owns(void *ctx, const struct packet_tuple *tuple)
{
	struct bpf_sock_tuple key = {};
	__u32 size = tuple->ipv6 ? sizeof(key.ipv6) : sizeof(key.ipv4);

	if (tuple->ipv6) {
		__builtin_memcpy(key.ipv6.saddr, tuple->src.words, sizeof(key.ipv6.saddr));
		__builtin_memcpy(key.ipv6.daddr, tuple->dst.words, sizeof(key.ipv6.daddr));
		key.ipv6.sport = tuple->src_port;
		key.ipv6.dport = tuple->dst_port;
	} else {
		key.ipv4.saddr = tuple->src.words[3];
		key.ipv4.daddr = tuple->dst.words[3];
		key.ipv4.sport = tuple->src_port;
		key.ipv4.dport = tuple->dst_port;
	}
	if (tuple->protocol == IPPROTO_TCP)
		return lb_is_connected(bpf_skc_lookup_tcp(ctx, &key, size, BPF_F_CURRENT_NETNS, 0),
				       tuple, true);
	return lb_is_connected(bpf_sk_lookup_udp(ctx, &key, size, BPF_F_CURRENT_NETNS, 0), tuple,
			       false);
}

LB_SHARED int lb_socket_owns_skb(struct __sk_buff *skb, const struct packet_tuple *tuple)
{
	return tuple && lb_socket_owns(skb, tuple);
}

LB_SHARED int lb_socket_owns_xdp(struct xdp_md *xdp, const struct packet_tuple *tuple)
{
	return tuple && lb_socket_owns(xdp, tuple);
}

/* Opens the job's flow, and completes the plan. Returns LB_DROP_NONE, or why not. */
LB_INLINE enum lb_drop lb_admit(struct lb_job *job)
{
	const struct packet *packet = &job->packet;
	int number = lb_flow_open(LB_TABLES, &job->opening, job->now);
	struct lb_slot slot;

	if (number < 0 || !lb_slot_at(LB_TABLES, number, &slot)) {
		job->plan.backend = LB_REFUSAL_BACKEND(number);
		return LB_REFUSAL_REASON(number);
	}
	lb_plan_request(number, &slot, &packet->tuple, &job->plan);
	job->plan.chores &= ~LB_CHORE_LANE; /* it has had its turn */
	lb_sync_opened(&slot);
	return LB_DROP_NONE;
}

LB_INLINE void lb_count_packets(__u16 backend, bool reply, __u32 packets, __u32 bytes)
{
	struct lb_stats *stats =
		lb_stats_at(LB_TABLES, lb_stats_shard() * LB_BACKEND_RECORDS + backend);

	if (!stats)
		return;
	lb_add(&stats->packets[reply], packets);
	lb_add(&stats->bytes[reply], bytes);
}

LB_INLINE void lb_count_traffic(const struct lb_job *job, __u32 packets, __u32 bytes)
{
	lb_count_packets(job->plan.backend, job->plan.reply & 1, packets, bytes);
	if (job->plan.chores & LB_CHORE_TALLY)
		lb_tally_add(job, lb_payload_bytes(&job->packet));
}

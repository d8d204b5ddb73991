/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * TCP headers beyond their ports: a SYN's options, shifted sequence numbers (see bind.h), and the
 * segments that the datapath makes itself.
 */
#pragma once

#include "bpf/lb/job.h"
#include "bpf/lb/bind.h"

#define LB_OPTION_END 0
#define LB_OPTION_NOP 1
#define LB_OPTION_MSS 2
#define LB_OPTION_WINDOW_SCALE 3
#define LB_OPTION_SACK_PERMITTED 4
#define LB_OPTION_SACK 5
#define LB_OPTION_TIMESTAMPS 8
#define LB_TIMESTAMPS_BYTES 10
#define LB_SACK_EDGES_MAX 8
#define LB_OPTIONS_MAX 24 /* that are read, padding included */

/* A SYN's options in a word: the MSS, the window scale above it, and these. */
#define LB_SYN_SCALES (1U << 24)
#define LB_SYN_SACKS (1U << 25)

/* Of TCP or UDP. */
LB_INLINE __u32 lb_payload_bytes(const struct packet *packet)
{
	__s32 bytes = packet->ip_bytes - (packet->l4_offset - packet->l3_offset);

	if (packet->fragment != PACKET_LATER_FRAGMENT)
		bytes -= packet->tcp_header_bytes ?: sizeof(struct udphdr);
	return bytes > 0 ? bytes : 0;
}

LB_INLINE __u32 lb_segment_length(const struct packet *packet)
{
	return lb_payload_bytes(packet) + !!(packet->tcp_flags & PACKET_SYN) +
	       !!(packet->tcp_flags & PACKET_FIN);
}

LB_INLINE bool lb_header_copy(void *ctx, bool xdp, struct lb_job *job, const bool store)
{
	__u64 bytes = job->packet.tcp_header_bytes;
	__u32 offset = job->packet.l4_offset;

	asm volatile("" : "+r"(bytes));
	if (bytes < sizeof(struct tcphdr) || bytes > LB_HEADER_BYTES_MAX)
		return false;
	if (store)
		return !(xdp ? bpf_xdp_store_bytes(ctx, offset, &job->header, bytes)
			     : bpf_skb_store_bytes(ctx, offset, &job->header, bytes, 0));
	return !(xdp ? bpf_xdp_load_bytes(ctx, offset, &job->header, bytes)
		     : bpf_skb_load_bytes(ctx, offset, &job->header, bytes));
}

/* A byte of job->header, which has room to spare for any offset that this gives. */
LB_INLINE __u8 *lb_header_at(struct lb_job *job, __u64 offset)
{
	asm volatile("" : "+r"(offset));
	return &job->header.bytes[offset % 64];
}

/* The offset after the option at `at`, or 0 if none is there. */
LB_INLINE __u32 lb_option_end(struct lb_job *job, __u32 at)
{
	if (at >= job->packet.tcp_header_bytes)
		return 0;

	const __u8 *option = lb_header_at(job, at);

	if (option[0] <= LB_OPTION_NOP)
		return option[0] == LB_OPTION_NOP ? at + 1 : 0;
	return option[1] >= 2 && at + option[1] <= job->packet.tcp_header_bytes ? at + option[1]
										: 0;
}

/* The offset of an option in job->header, or 0. */
LB_SHARED __u32 lb_option_find(struct lb_job *job, __u32 kind)
{
	if (!job)
		return 0;
	job->found = sizeof(struct tcphdr);
	for (__u64 i = 0; i < LB_OPTIONS_MAX; i++) {
		__u32 at = LB_READ(job->found), end = lb_option_end(job, at);

		if (!end)
			break;
		if (*lb_header_at(job, at) == kind)
			return at;
		LB_WRITE(job->found, end);
	}
	return 0;
}

/* What an option adds to a SYN's word. */
LB_INLINE __u32 lb_option_value(const __u8 *option)
{
	if (option[0] == LB_OPTION_MSS && option[1] == 4)
		return option[2] << 8 | option[3];
	if (option[0] == LB_OPTION_WINDOW_SCALE && option[1] == 3)
		return LB_SYN_SCALES | option[2] << 16;
	return option[0] == LB_OPTION_SACK_PERMITTED ? LB_SYN_SACKS : 0;
}

/*
 * Puts the word where the packet has no use for an acknowledgement, from where its flow takes it.
 */
LB_INLINE int lb_note_options(void *ctx, bool xdp, struct lb_job *job)
{
	job->packet.tcp_ack = 0;
	if (!lb_header_copy(ctx, xdp, job, false))
		return 0;
	job->found = sizeof(struct tcphdr);
	for (__u64 i = 0; i < LB_OPTIONS_MAX; i++) {
		__u32 at = LB_READ(job->found), end = lb_option_end(job, at);

		if (!end)
			break;
		LB_WRITE(job->found, end);
		LB_WRITE(job->packet.tcp_ack,
			 job->packet.tcp_ack | lb_option_value(lb_header_at(job, at)));
	}
	return 0;
}

LB_SHARED int lb_note_options_skb(struct __sk_buff *skb, struct lb_job *job)
{
	return job && lb_note_options(skb, false, job);
}

LB_SHARED int lb_note_options_xdp(struct xdp_md *xdp, struct lb_job *job)
{
	return job && lb_note_options(xdp, true, job);
}

/* A shift changes only the upper half of a number, which need not be aligned. */
LB_INLINE void lb_shift_number(__u8 *number, __u16 shift)
{
	__u16 upper = (number[0] << 8 | number[1]) + shift;

	number[0] = upper >> 8;
	number[1] = upper;
}

/* What the backend's number for this packet is above the client's. */
LB_INLINE __u32 lb_number_change(const struct lb_plan *plan)
{
	return lb_shift_bytes(plan->shift) - plan->lead;
}

LB_INLINE void lb_shift_request(struct lb_job *job)
{
	__u32 at = job->packet.tcp_flags & PACKET_SYN && job->plan.shift
			   ? lb_option_find(job, LB_OPTION_TIMESTAMPS)
			   : 0;
	__u8 *option = lb_header_at(job, at);

	job->header.tcp.seq = bpf_htonl(job->packet.tcp_seq + lb_number_change(&job->plan));
	if (at && option[1] == LB_TIMESTAMPS_BYTES)
		__builtin_memset(option, LB_OPTION_NOP, LB_TIMESTAMPS_BYTES);
}

LB_INLINE void lb_shift_reply(struct lb_job *job)
{
	__u32 at = lb_option_find(job, LB_OPTION_SACK);
	__u8 *option = lb_header_at(job, at);

	if (job->packet.tcp_flags & PACKET_ACK)
		job->header.tcp.ack_seq =
			bpf_htonl(job->packet.tcp_ack - lb_number_change(&job->plan));
	LB_UNROLLED
	for (int edge = 0; edge < LB_SACK_EDGES_MAX; edge++) {
		if (!at || 2 + 4 * (edge + 1) > option[1])
			break;
		lb_shift_number(&option[2 + 4 * edge], -job->plan.shift);
	}
}

LB_SHARED __u32 lb_header_sum(const struct lb_job *job)
{
	__u64 sum = 0;

	for (__u64 i = 0; job && i < LB_SEGMENT_BYTES_MAX / 4; i++)
		sum += job->header.words[i];
	return csum_fold32(sum);
}

/* Returns what it adds to the checksum. */
LB_SHARED __u32 lb_shift_header(struct lb_job *job)
{
	__u32 before = lb_header_sum(job);

	if (job && job->plan.reply)
		lb_shift_reply(job);
	else if (job)
		lb_shift_request(job);
	return csum_change(before, lb_header_sum(job));
}

LB_INLINE bool lb_shift(void *ctx, bool xdp, struct lb_job *job)
{
	if (!lb_header_copy(ctx, xdp, job, false))
		return false;

	__u32 change = lb_shift_header(job), check_at = csum_offset(&job->packet);

	return lb_header_copy(ctx, xdp, job, true) &&
	       !(xdp ? rewrite_checksum(ctx, true, check_at, change, false)
		     : bpf_l4_csum_replace(ctx, check_at, 0, change, 0));
}

LB_SHARED int lb_shift_skb(struct __sk_buff *skb, struct lb_job *job)
{
	return job && lb_shift(skb, false, job);
}

LB_SHARED int lb_shift_xdp(struct xdp_md *xdp, struct lb_job *job)
{
	return job && lb_shift(xdp, true, job);
}

/* The client believes an error only if it quotes the client's own number. */
LB_SHARED int lb_shift_quoted(struct __sk_buff *skb, const struct lb_job *job)
{
	if (!job || !lb_number_change(&job->plan) || !job->plan.reply)
		return true;

	const struct packet *error = &job->packet, *quoted = &job->quoted;
	__be32 buffer,
		*seq = rewrite_open(skb, false, quoted->l4_offset + offsetof(struct tcphdr, seq),
				    &buffer, sizeof(buffer));

	if (!seq)
		return false;

	__be32 old = *seq;

	*seq = bpf_htonl(bpf_ntohl(old) - lb_number_change(&job->plan));
	/* A mended checksum within the quote cancels the change. */
	return !rewrite_checksum(
		skb, false,
		csum_offset(icmp_reaches(error, csum_offset(quoted) + 2) ? quoted : error),
		csum_change(old, *seq), false);
}

/*
 * Turns the packet into the segment in job->header, which has zeros after its `payload_bytes`,
 * between the addresses of `tuple`. Those are of the packet's IP version. The TCP
 * header stays in its place, in case a device is to finish its checksum. Cutting the packet short
 * first makes the kernel forget any sum that a device gave it.
 */
LB_SHARED int lb_make_segment(struct __sk_buff *skb, const struct lb_job *job,
			      const struct packet_tuple *tuple, __u32 payload_bytes)
{
	if (!job || !tuple)
		return false;

	const struct packet *packet = &job->packet;
	__u32 l4_offset = packet->l3_offset + rewrite_header_bytes(tuple);
	__u32 check_at = l4_offset + offsetof(struct tcphdr, check);
	__u64 bytes = job->header.tcp.doff * 4ULL + payload_bytes;

	asm volatile("" : "+r"(bytes));
	if (bytes < sizeof(struct tcphdr) || bytes > LB_SEGMENT_BYTES_MAX ||
	    bpf_skb_change_tail(skb, packet->l4_offset + sizeof(struct tcphdr), 0) ||
	    bpf_skb_change_tail(skb, packet->l4_offset + bytes, 0) ||
	    (packet->l4_offset != l4_offset &&
	     bpf_skb_adjust_room(skb, l4_offset - packet->l4_offset, BPF_ADJ_ROOM_NET, 0)))
		return false;
	return !bpf_skb_store_bytes(skb, l4_offset, &job->header, bytes, 0) &&
	       !rewrite_new_header(skb, false, packet->l3_offset, tuple, false, IPPROTO_TCP,
				   bytes) &&
	       !bpf_l4_csum_replace(skb, check_at, 0, csum_fold32(csum_pseudo_header(tuple, bytes)),
				    BPF_F_PSEUDO_HDR) &&
	       !bpf_l4_csum_replace(skb, check_at, 0, lb_header_sum(job), 0);
}

/* Begins job->header. */
LB_INLINE struct tcphdr *lb_header_new(struct lb_job *job, const struct packet_tuple *tuple,
				       __u32 seq, const __u32 option_bytes)
{
	struct tcphdr *tcp = &job->header.tcp;

	__builtin_memset(&job->header, 0, sizeof(job->header));
	tcp->source = tuple->src_port;
	tcp->dest = tuple->dst_port;
	tcp->seq = bpf_htonl(seq);
	tcp->doff = (sizeof(*tcp) + option_bytes) / 4;
	return tcp;
}

/*
 * Turns the packet into job->request, a SYN, but for the addresses and ports, which the plan then
 * gives it. It asks for neither time stamps nor ECN.
 */
LB_SHARED int lb_make_syn(struct __sk_buff *skb, struct lb_job *job)
{
	if (!job)
		return false;

	const __u32 nops = 0x01010101, options = job->request.packet.tcp_ack;
	struct tcphdr *tcp =
		lb_header_new(job, &job->packet.tuple, job->request.packet.tcp_seq, 12);
	__be32 *words = (__be32 *)(tcp + 1);

	job->packet.tuple.protocol = IPPROTO_TCP; /* it may have been an ICMP error */
	tcp->syn = 1;
	tcp->window = bpf_htons(0xffff);
	words[0] =
		bpf_htonl((__u16)options ? LB_OPTION_MSS << 24 | 4 << 16 | (__u16)options : nops);
	words[1] = bpf_htonl(options & LB_SYN_SCALES
				     ? LB_OPTION_NOP << 24 | LB_OPTION_WINDOW_SCALE << 16 | 3 << 8 |
					       (options >> 16 & 0xff)
				     : nops);
	words[2] = bpf_htonl(options & LB_SYN_SACKS ? nops << 16 | LB_OPTION_SACK_PERMITTED << 8 | 2
						    : nops);
	return lb_make_segment(skb, job, &job->packet.tuple, 0);
}

/* Takes up a packet that the datapath has made out of the one in hand. */
LB_INLINE int lb_resend(struct __sk_buff *skb, struct lb_job *job, bool made)
{
	if (made &&
	    parse_linear(skb, job->packet.l3_offset ? 0 : skb->protocol, &job->packet) == PARSE_OK)
		return LB_DO_DELIVER;
	lb_count_drop(&job->plan, LB_DROP_REWRITE_FAILED);
	return TC_ACT_SHOT;
}

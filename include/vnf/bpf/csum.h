/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The arithmetic of Internet checksums. A sum is in ones' complement, and not yet folded. */
#pragma once

#include <vnf/bpf/parse.h>

PARSE_INLINE __u32 csum_fold32(__u64 sum)
{
	sum = (sum >> 32) + (__u32)sum;
	return (sum >> 32) + (__u32)sum;
}

PARSE_INLINE __u16 csum_fold(__u64 wide)
{
	__u32 sum = csum_fold32(wide);

	sum = (sum >> 16) + (__u16)sum;
	return (sum >> 16) + (__u16)sum;
}

PARSE_INLINE __u64 csum_words(const __be32 *words, const int count)
{
	__u64 sum = 0;

#pragma unroll
	for (int i = 0; i < count; i++)
		sum += words[i];
	return sum;
}

/* With no loop, so that the compiler can keep an address in registers. */
PARSE_INLINE __u64 csum_address(const union packet_address *address)
{
	return (__u64)address->words[0] + address->words[1] + address->words[2] + address->words[3];
}

/* Of the two addresses, as a pseudo-header has them. The prefix of mapped IPv4 adds nothing. */
PARSE_INLINE __u64 csum_addresses(const struct packet_tuple *tuple)
{
	return csum_address(&tuple->src) + csum_address(&tuple->dst);
}

PARSE_INLINE __u64 csum_pseudo_header(const struct packet_tuple *tuple, __u16 bytes)
{
	return csum_addresses(tuple) + bpf_htons(bytes) + bpf_htons(tuple->protocol);
}

/* What it adds to a sum if data that adds up to `from` gives way to data that adds up to `to`. */
PARSE_INLINE __u32 csum_change(__u64 from, __u64 to)
{
	return csum_fold32(to + ~csum_fold32(from));
}

/* Where a TCP, UDP or ICMP packet has its checksum. */
PARSE_INLINE __u32 csum_offset(const struct packet *packet)
{
	if (packet->tuple.protocol == IPPROTO_TCP)
		return packet->l4_offset + offsetof(struct tcphdr, check);
	if (packet->tuple.protocol == IPPROTO_UDP)
		return packet->l4_offset + offsetof(struct udphdr, check);
	return packet->l4_offset + 2;
}

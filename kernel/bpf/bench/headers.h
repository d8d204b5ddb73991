/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The plain TCP packets of lbd's packet benchmarks: no IP options, and no extension headers. */
#pragma once

#include <stdbool.h>

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define INLINE static __always_inline

#define GOLDEN 0x9e3779b1U

INLINE void *frame_start(const struct xdp_md *xdp)
{
	return (void *)(long)xdp->data;
}

INLINE void *frame_end(const struct xdp_md *xdp)
{
	return (void *)(long)xdp->data_end;
}

INLINE __u32 ip_header_bytes(bool ipv6)
{
	return ipv6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr);
}

INLINE __u8 ip_protocol(const void *ip, bool ipv6)
{
	return ipv6 ? ((const struct ipv6hdr *)ip)->nexthdr : ((const struct iphdr *)ip)->protocol;
}

INLINE __u32 ip_payload_bytes(const void *ip, bool ipv6)
{
	return ipv6 ? bpf_ntohs(((const struct ipv6hdr *)ip)->payload_len)
		    : bpf_ntohs(((const struct iphdr *)ip)->tot_len) - sizeof(struct iphdr);
}

/* The last word of the source address, which tells the benchmark's hosts apart. */
INLINE __be32 *ip_source(void *ip, bool ipv6)
{
	return ip + ip_header_bytes(ipv6) - (ipv6 ? 20 : 8);
}

INLINE __be32 *ip_destination(void *ip, bool ipv6)
{
	return ip + ip_header_bytes(ipv6) - 4;
}

INLINE __u64 sum_words(const void *start, const __u32 bytes)
{
	__u64 sum = 0;

#pragma unroll
	for (__u32 i = 0; i < bytes / 4; i++)
		sum += ((const __u32 *)start)[i];
	return sum;
}

INLINE __u16 checksum_of(__u64 sum)
{
	sum = (__u32)sum + (sum >> 32);
	sum = (__u16)sum + (sum >> 16);
	sum = (__u16)sum + (sum >> 16);
	return ~(sum + (sum >> 16));
}

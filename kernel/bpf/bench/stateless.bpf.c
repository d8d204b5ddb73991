// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The floor of lbd's packet benchmarks: the least that a balancer must do to a packet. It picks a
 * backend by a hash, rewrites or wraps the packet, and sends it to a fixed next hop. It has no
 * flows, routes or counters.
 */
#include "headers.h"

struct hop {
	__u32 ifindex;
	__u32 macs[2 * ETH_ALEN / 4];
};

/* bench/lbd/forwarders.py has the same layout. An IPv4 address is the last of four words. */
const volatile struct {
	struct hop to_clients, to_backends;
	__be32 service[4], first_backend[4], source[4];
	__u32 backends;
	__be16 service_port, backend_port;
	__u16 ipv6, tunnel;
} settings;

INLINE void set_address(__be32 *last_word, const volatile __be32 *address, __u32 offset)
{
	if (settings.ipv6) {
		last_word[-3] = address[0];
		last_word[-2] = address[1];
		last_word[-1] = address[2];
	}
	*last_word = bpf_htonl(bpf_ntohl(address[3]) + offset);
}

INLINE void set_macs(void *frame, const volatile struct hop *hop)
{
	__u32 *words = frame;

	words[0] = hop->macs[0];
	words[1] = hop->macs[1];
	words[2] = hop->macs[2];
}

INLINE void finish_ipv4(struct iphdr *ip)
{
	ip->check = 0;
	ip->check = checksum_of(sum_words(ip, sizeof(*ip)));
}

INLINE int wrap(struct xdp_md *xdp, __u32 inner_bytes, __u32 backend, const bool ipv6)
{
	if (bpf_xdp_adjust_head(xdp, -(int)ip_header_bytes(ipv6)))
		return XDP_DROP;

	struct ethhdr *ethernet = frame_start(xdp);
	__be32 *ip = (void *)(ethernet + 1);

	if ((void *)ip + ip_header_bytes(ipv6) > frame_end(xdp))
		return XDP_DROP;
	set_macs(ethernet, &settings.to_backends);
	ethernet->h_proto = bpf_htons(ipv6 ? ETH_P_IPV6 : ETH_P_IP);
	set_address(ip_source(ip, ipv6), settings.source, 0);
	set_address(ip_destination(ip, ipv6), settings.first_backend, backend);
	if (ipv6) {
		ip[0] = bpf_htonl(6 << 28);
		ip[1] = bpf_htonl(inner_bytes << 16 | IPPROTO_IPV6 << 8 | IPDEFTTL);
	} else {
		ip[0] = bpf_htonl(0x45 << 24 | (inner_bytes + sizeof(struct iphdr)));
		ip[1] = 0;
		ip[2] = bpf_htonl(IPDEFTTL << 24 | IPPROTO_IPIP << 16);
		finish_ipv4((struct iphdr *)ip);
	}
	return XDP_TX;
}

/* Of the addresses and the ports, which lie side by side. */
INLINE __u64 sum_tuple(const void *tcp, const bool ipv6)
{
	return ipv6 ? sum_words(tcp - 32, 36) : sum_words(tcp - 8, 12);
}

INLINE int forward(struct xdp_md *xdp, const bool ipv6)
{
	struct ethhdr *ethernet = frame_start(xdp);
	void *ip = ethernet + 1;
	struct tcphdr *tcp = ip + ip_header_bytes(ipv6);

	if ((void *)(tcp + 1) > frame_end(xdp) ||
	    ethernet->h_proto != bpf_htons(ipv6 ? ETH_P_IPV6 : ETH_P_IP) ||
	    ip_protocol(ip, ipv6) != IPPROTO_TCP)
		return XDP_PASS;

	__u64 before = sum_tuple(tcp, ipv6);
	__u32 backend = (__u64)((__u32)before * GOLDEN) * settings.backends >> 32;
	bool reply = tcp->source == settings.backend_port;

	if (settings.tunnel)
		return wrap(xdp, ip_header_bytes(ipv6) + ip_payload_bytes(ip, ipv6), backend, ipv6);
	if (reply) {
		set_address(ip_source(ip, ipv6), settings.service, 0);
		tcp->source = settings.service_port;
	} else {
		set_address(ip_destination(ip, ipv6), settings.first_backend, backend);
		tcp->dest = settings.backend_port;
	}
	tcp->check = checksum_of((__u16)~tcp->check + checksum_of(before) + sum_tuple(tcp, ipv6));
	if (ipv6) {
		((struct ipv6hdr *)ip)->hop_limit--;
	} else {
		((struct iphdr *)ip)->ttl--;
		finish_ipv4(ip);
	}

	const volatile struct hop *hop = reply ? &settings.to_clients : &settings.to_backends;

	set_macs(ethernet, hop);
	return bpf_redirect(hop->ifindex, 0);
}

SEC("xdp")
int forward_frame(struct xdp_md *xdp)
{
	return settings.ipv6 ? forward(xdp, true) : forward(xdp, false);
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";

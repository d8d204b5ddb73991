// SPDX-License-Identifier: BSD-2-Clause
#include "pipeline/offload.h"

#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <stdbool.h>

#define TCP_DATA_OFFSET 12
#define TCP_FLAGS 13
#define TCP_FLAG_CWR 0x80

static uint16_t get16(const uint8_t *at)
{
	return at[0] << 8 | at[1];
}

static void put16(uint8_t *at, uint16_t value)
{
	at[0] = value >> 8;
	at[1] = value;
}

static uint16_t sum16(uint32_t sum, const uint8_t *data, size_t bytes)
{
	for (size_t i = 0; i < bytes; i += 2)
		sum += get16(data + i);
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return sum;
}

static bool is_ipv4(const uint8_t *ip)
{
	return ip[0] >> 4 == 4;
}

static uint16_t pseudo_header_sum(const uint8_t *ip, uint8_t ip_proto, uint32_t l4_bytes)
{
	if (is_ipv4(ip))
		return sum16(ip_proto + l4_bytes, ip + offsetof(struct iphdr, saddr), 8);
	return sum16(ip_proto + l4_bytes, ip + offsetof(struct ip6_hdr, ip6_src), 32);
}

static bool has_whole_headers(const struct vnf_packet *packet, size_t l4_header_bytes)
{
	size_t ip_bytes = packet->l4_offset - packet->l3_offset;

	if (packet->l4_offset <= packet->l3_offset ||
	    packet->l4_offset + l4_header_bytes > packet->bytes)
		return false;
	return ip_bytes >= (is_ipv4(packet->data + packet->l3_offset) ? sizeof(struct iphdr)
								      : sizeof(struct ip6_hdr));
}

struct virtio_net_hdr offload_describe(const struct vnf_packet *packet)
{
	const uint8_t *ip = packet->data + packet->l3_offset;
	const uint8_t *l4 = packet->data + packet->l4_offset;
	bool tcp = packet->ip_proto == IPPROTO_TCP;
	size_t field = tcp ? offsetof(struct tcphdr, check) : offsetof(struct udphdr, check);
	struct virtio_net_hdr header = { 0 };

	if ((!tcp && packet->ip_proto != IPPROTO_UDP) ||
	    !has_whole_headers(packet, tcp ? sizeof(struct tcphdr) : sizeof(struct udphdr)))
		return header;

	/* If a complete checksum happens to equal that sum, completing it again changes nothing. */
	if (get16(l4 + field) ==
	    pseudo_header_sum(ip, packet->ip_proto, packet->bytes - packet->l4_offset)) {
		header.flags = VIRTIO_NET_HDR_F_NEEDS_CSUM;
		header.csum_start = packet->l4_offset;
		header.csum_offset = field;
	}
	if (tcp && packet->gso_size) {
		header.gso_type = is_ipv4(ip) ? VIRTIO_NET_HDR_GSO_TCPV4 : VIRTIO_NET_HDR_GSO_TCPV6;
		if (l4[TCP_FLAGS] & TCP_FLAG_CWR)
			header.gso_type |= VIRTIO_NET_HDR_GSO_ECN;
		header.gso_size = packet->gso_size;
		header.hdr_len = packet->l4_offset + (l4[TCP_DATA_OFFSET] >> 4) * 4;
	}
	return header;
}

void offload_segment_udp(const struct vnf_packet *packet, uint8_t *headers, unsigned int number,
			 size_t payload_bytes)
{
	size_t ip_header_bytes = packet->l4_offset - packet->l3_offset;
	size_t udp_bytes = sizeof(struct udphdr) + payload_bytes;
	uint8_t *ip = headers + packet->l3_offset;
	uint8_t *udp = headers + packet->l4_offset;

	if (is_ipv4(ip)) {
		uint8_t *id = ip + offsetof(struct iphdr, id);
		uint8_t *check = ip + offsetof(struct iphdr, check);

		put16(ip + offsetof(struct iphdr, tot_len), ip_header_bytes + udp_bytes);
		put16(id, get16(id) + number);
		put16(check, 0);
		put16(check, ~sum16(0, ip, ip_header_bytes));
	} else {
		put16(ip + offsetof(struct ip6_hdr, ip6_plen),
		      ip_header_bytes - sizeof(struct ip6_hdr) + udp_bytes);
	}
	put16(udp + offsetof(struct udphdr, len), udp_bytes);
	put16(udp + offsetof(struct udphdr, check), pseudo_header_sum(ip, IPPROTO_UDP, udp_bytes));
}

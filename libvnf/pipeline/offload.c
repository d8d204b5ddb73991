// SPDX-License-Identifier: BSD-2-Clause
#include "pipeline/offload.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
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

static uint16_t sum16(uint64_t sum, const uint8_t *data, size_t bytes)
{
	for (size_t i = 0; i + 1 < bytes; i += 2)
		sum += get16(data + i);
	if (bytes % 2)
		sum += data[bytes - 1] << 8;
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

/* Changes a checksum, so that what it covers no longer adds up to `now`, but to `wanted`. */
static void restore_sum(uint8_t *field, uint16_t wanted, uint16_t now)
{
	put16(field, sum16(wanted + (uint16_t)~now, field, 2));
}

/* The offset of the transport checksum, or 0 if the packet has no whole header with one. */
static size_t checksum_offset(const struct vnf_packet *packet)
{
	const uint8_t *ip = packet->data + packet->l3_offset;
	size_t l4 = packet->l4_offset;

	if (l4 + sizeof(struct udphdr) > packet->bytes || l4 <= packet->l3_offset ||
	    l4 - packet->l3_offset < (is_ipv4(ip) ? sizeof(struct iphdr) : sizeof(struct ip6_hdr)))
		return 0;
	if (packet->ip_proto == IPPROTO_TCP && l4 + sizeof(struct tcphdr) <= packet->bytes)
		return l4 + offsetof(struct tcphdr, check);
	if (packet->ip_proto == IPPROTO_ICMP || packet->ip_proto == IPPROTO_ICMPV6)
		return l4 + offsetof(struct icmphdr, checksum);
	return packet->ip_proto == IPPROTO_UDP ? l4 + offsetof(struct udphdr, check) : 0;
}

/* The kernel does not say which checksum is pending, and a caller may have finished it since. */
static bool is_pending(const struct vnf_packet *packet, size_t field)
{
	return field && packet->checksum != VNF_CHECKSUM_UNCHECKED &&
	       (packet->ip_proto == IPPROTO_TCP || packet->ip_proto == IPPROTO_UDP) &&
	       get16(packet->data + field) == pseudo_header_sum(packet->data + packet->l3_offset,
								packet->ip_proto,
								packet->bytes - packet->l4_offset);
}

struct virtio_net_hdr offload_describe(const struct vnf_packet *packet)
{
	const uint8_t *ip = packet->data + packet->l3_offset;
	const uint8_t *l4 = packet->data + packet->l4_offset;
	size_t field = checksum_offset(packet);
	bool tcp = field && packet->ip_proto == IPPROTO_TCP;
	struct virtio_net_hdr header = { 0 };

	/* Each of the datagrams that were merged needs a checksum of its own again. */
	if (is_pending(packet, field) ||
	    (field && packet->ip_proto == IPPROTO_UDP && packet->gso_size &&
	     packet->checksum == VNF_CHECKSUM_VERIFIED)) {
		header.flags = VIRTIO_NET_HDR_F_NEEDS_CSUM;
		header.csum_start = packet->l4_offset;
		header.csum_offset = field - packet->l4_offset;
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

		put16(ip + offsetof(struct iphdr, tot_len), ip_header_bytes + udp_bytes);
		put16(id, get16(id) + number);
		restore_sum(ip + offsetof(struct iphdr, check), 0xffff,
			    sum16(0, ip, ip_header_bytes));
	} else {
		put16(ip + offsetof(struct ip6_hdr, ip6_plen),
		      ip_header_bytes - sizeof(struct ip6_hdr) + udp_bytes);
	}
	put16(udp + offsetof(struct udphdr, len), udp_bytes);
	put16(udp + offsetof(struct udphdr, check), pseudo_header_sum(ip, IPPROTO_UDP, udp_bytes));
}

/* Of all that the transport checksum covers, itself included, and not of the frame's padding. */
static uint16_t covered_sum(const struct vnf_packet *packet, const uint8_t *data, size_t bytes)
{
	const uint8_t *ip = data + packet->l3_offset;
	size_t end =
		packet->l3_offset + (is_ipv4(ip) ? get16(ip + offsetof(struct iphdr, tot_len))
						 : get16(ip + offsetof(struct ip6_hdr, ip6_plen)) +
							   sizeof(struct ip6_hdr));
	size_t l4_bytes =
		(end > packet->l4_offset && end < bytes ? end : bytes) - packet->l4_offset;

	return sum16(packet->ip_proto == IPPROTO_ICMP
			     ? 0
			     : pseudo_header_sum(ip, packet->ip_proto, l4_bytes),
		     data + packet->l4_offset, l4_bytes);
}

int offload_mend(const struct vnf_packet *packet, uint8_t *data, size_t bytes)
{
	const uint8_t *old_ip = packet->data + packet->l3_offset;
	size_t field = checksum_offset(packet),
	       header_bytes = packet->l4_offset - packet->l3_offset;
	uint8_t *ip = data + packet->l3_offset;

	if (packet->l4_offset < packet->l3_offset + sizeof(struct iphdr) ||
	    packet->l4_offset > packet->bytes || packet->l4_offset > bytes || field + 2 > bytes ||
	    *ip >> 4 != *old_ip >> 4)
		return -EINVAL;
	if (is_ipv4(ip))
		restore_sum(ip + offsetof(struct iphdr, check), sum16(0, old_ip, header_bytes),
			    sum16(0, ip, header_bytes));
	if (is_pending(packet, field))
		put16(data + field,
		      pseudo_header_sum(ip, packet->ip_proto, bytes - packet->l4_offset));
	else if (field && (packet->ip_proto != IPPROTO_UDP || get16(packet->data + field)))
		restore_sum(data + field, covered_sum(packet, packet->data, packet->bytes),
			    covered_sum(packet, data, bytes));
	return 0;
}

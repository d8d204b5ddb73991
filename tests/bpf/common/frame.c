// SPDX-License-Identifier: BSD-2-Clause
#include "frame.h"

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <string.h>

static const uint8_t ipv4_prefix[12] = { [10] = 0xff, 0xff };

void frame_parse_address(const char *text, uint8_t address[16])
{
	if (inet_pton(AF_INET6, text, address) == 1)
		return;
	memcpy(address, ipv4_prefix, sizeof(ipv4_prefix));
	inet_pton(AF_INET, text, address + sizeof(ipv4_prefix));
}

bool frame_is_ipv4(const uint8_t address[16])
{
	return memcmp(address, ipv4_prefix, sizeof(ipv4_prefix)) == 0;
}

bool frame_in_prefix(const uint8_t address[16], const uint8_t prefix[16], unsigned int bits)
{
	for (unsigned int bit = 0; bit < bits; bit++) {
		if ((address[bit / 8] ^ prefix[bit / 8]) & 0x80 >> bit % 8)
			return false;
	}
	return true;
}

struct vnf_flow_key frame_key(const char *src, uint16_t src_port, const char *dst,
			      uint16_t dst_port, uint8_t ip_proto)
{
	struct vnf_flow_key key = { .src_port = src_port,
				    .dst_port = dst_port,
				    .ip_proto = ip_proto };

	frame_parse_address(src, key.src);
	frame_parse_address(dst, key.dst);
	return key;
}

struct vnf_flow_key frame_reverse(const struct vnf_flow_key *key)
{
	struct vnf_flow_key reverse = *key;

	memcpy(reverse.src, key->dst, sizeof(reverse.src));
	memcpy(reverse.dst, key->src, sizeof(reverse.dst));
	reverse.src_port = key->dst_port;
	reverse.dst_port = key->src_port;
	return reverse;
}

uint32_t frame_get(const uint8_t *at, int bytes)
{
	uint32_t value = 0;

	while (bytes--)
		value = value << 8 | *at++;
	return value;
}

void frame_put(uint8_t *at, uint32_t value, int bytes)
{
	while (bytes--)
		*at++ = value >> 8 * bytes;
}

uint16_t frame_sum(uint32_t sum, const uint8_t *data, size_t bytes)
{
	for (size_t i = 0; i < bytes; i++)
		sum += i % 2 ? data[i] : data[i] << 8;
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return sum;
}

/* The prefix of an IPv4 address adds 0xffff, which is nothing. */
uint16_t frame_pseudo_sum(const struct vnf_flow_key *key, size_t transport_bytes)
{
	if (key->ip_proto == IPPROTO_ICMP)
		return 0;
	return frame_sum(frame_sum(key->ip_proto + transport_bytes, key->src, 16), key->dst, 16);
}

size_t frame_checksum_offset(uint8_t ip_proto)
{
	if (ip_proto == IPPROTO_ICMP || ip_proto == IPPROTO_ICMPV6)
		return 2;
	return ip_proto == IPPROTO_TCP ? 16 : ip_proto == IPPROTO_UDP ? 6 : 0;
}

uint8_t *frame_insert(struct frame *frame, size_t offset, size_t bytes)
{
	memmove(frame->data + offset + bytes, frame->data + offset, frame->bytes - offset);
	frame->bytes += bytes;
	return memset(frame->data + offset, 0, bytes);
}

/* A frame is built from the inside out. */
static uint8_t *prepend(struct frame *frame, size_t bytes)
{
	return frame_insert(frame, 0, bytes);
}

static void prepend_transport(struct frame *frame, const struct vnf_flow_key *key,
			      const struct frame_details *details)
{
	size_t check_at = frame_checksum_offset(key->ip_proto);
	uint32_t ports = (uint32_t)key->src_port << 16 | key->dst_port;
	uint8_t *header = frame->data;

	if (key->ip_proto == IPPROTO_TCP) {
		memset(prepend(frame, details->tcp_option_bytes), TCPOPT_NOP,
		       details->tcp_option_bytes);
		frame_put(prepend(frame, 20), ports, 4);
		frame_put(header + 4, details->seq, 4);
		frame_put(header + 8, details->ack, 4);
		header[12] = (20 + details->tcp_option_bytes) / 4 << 4;
		header[13] = details->tcp_flags;
	} else if (key->ip_proto == IPPROTO_UDP) {
		frame_put(prepend(frame, 8), ports, 4);
		frame_put(header + 4, frame->bytes, 2);
	} else if (key->ip_proto == IPPROTO_SCTP) {
		frame_put(prepend(frame, 12), ports, 4);
	} else if (check_at) {
		frame_put(prepend(frame, 8), details->icmp_type << 8 | details->icmp_code, 2);
		frame_put(header + 4, details->icmp_mtu, 4);
	}
	if (!check_at || details->no_checksum)
		return;

	uint16_t check = ~frame_sum(frame_pseudo_sum(key, frame->bytes), header, frame->bytes);

	frame_put(header + check_at, !check && key->ip_proto == IPPROTO_UDP ? 0xffff : check, 2);
}

static void prepend_ipv4(struct frame *frame, const struct vnf_flow_key *key,
			 const struct frame_details *details)
{
	size_t bytes = 20 + details->ipv4_option_bytes;
	uint8_t *ip = prepend(frame, bytes);

	ip[0] = 0x40 | bytes / 4;
	ip[1] = details->traffic_class;
	frame_put(ip + 2, frame->bytes, 2);
	frame_put(ip + 4, details->id, 2);
	frame_put(ip + 6,
		  (details->may_fragment ? 0 : IP_DF) | (details->more_fragments ? IP_MF : 0) |
			  details->fragment_offset_bytes / 8,
		  2);
	ip[8] = 64 - details->hops;
	ip[9] = key->ip_proto;
	memcpy(ip + 12, key->src + 12, 4);
	memcpy(ip + 16, key->dst + 12, 4);
	memset(ip + 20, IPOPT_NOP, details->ipv4_option_bytes);
	frame_put(ip + 10, ~frame_sum(0, ip, bytes), 2);
}

static void prepend_ipv6(struct frame *frame, const struct vnf_flow_key *key,
			 const struct frame_details *details)
{
	uint8_t next = key->ip_proto, *header = frame->data;

	for (int i = FRAME_EXTENSIONS_MAX - 1; i >= 0; i--) {
		const struct frame_extension *extension = &details->extensions[i];

		if (!extension->bytes)
			continue;
		frame_put(prepend(frame, extension->bytes), next << 8 | (extension->bytes / 8 - 1),
			  2);
		next = extension->type;
		if (next != IPPROTO_FRAGMENT)
			continue;
		frame_put(header + 2, details->fragment_offset_bytes | details->more_fragments, 2);
		frame_put(header + 4, details->id, 4);
	}
	frame_put(prepend(frame, 40), 6U << 28 | details->traffic_class << 20, 4);
	frame_put(header + 4, frame->bytes - 40, 2);
	header[6] = next;
	header[7] = 64 - details->hops;
	memcpy(header + 8, key->src, 16);
	memcpy(header + 24, key->dst, 16);
}

struct frame frame_build(const struct vnf_flow_key *key, struct frame_details details)
{
	static const uint8_t macs[] = { 2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2 };
	struct frame frame = { .bytes = details.payload_bytes };
	const uint8_t *payload = details.payload;
	bool ipv4 = frame_is_ipv4(key->src);

	for (size_t i = 0; i < frame.bytes; i++)
		frame.data[i] = payload ? payload[i] : i * 7;
	if (!details.fragment_offset_bytes)
		prepend_transport(&frame, key, &details);
	(ipv4 ? prepend_ipv4 : prepend_ipv6)(&frame, key, &details);
	memcpy(prepend(&frame, FRAME_ETHERNET_BYTES), macs, sizeof(macs));
	frame_put(frame.data + sizeof(macs), ipv4 ? ETHERTYPE_IP : ETHERTYPE_IPV6, 2);
	return frame;
}

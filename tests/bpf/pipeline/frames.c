// SPDX-License-Identifier: BSD-2-Clause
#include "frames.h"

#include <arpa/inet.h>
#include <string.h>

static void parse_address(const char *text, uint8_t *address)
{
	if (inet_pton(AF_INET6, text, address) == 1)
		return;
	memset(address + 10, 0xff, 2);
	inet_pton(AF_INET, text, address + 12);
}

struct vnf_flow_key frame_key(const char *src, uint16_t src_port, const char *dst,
			      uint16_t dst_port, uint8_t ip_proto)
{
	struct vnf_flow_key key = { .src_port = src_port,
				    .dst_port = dst_port,
				    .ip_proto = ip_proto };

	parse_address(src, key.src);
	parse_address(dst, key.dst);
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

static void put16(uint8_t *at, uint16_t value)
{
	at[0] = value >> 8;
	at[1] = value;
}

static uint16_t add_up(uint32_t sum, const uint8_t *data, size_t bytes)
{
	for (size_t i = 0; i < bytes; i++)
		sum += i % 2 ? data[i] : data[i] << 8;
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return sum;
}

struct frame frame_build(const struct vnf_flow_key *key, struct frame_details details)
{
	bool ipv4 = key->src[10] == 0xff, tcp = key->ip_proto == IPPROTO_TCP;
	size_t l4_bytes = (tcp ? 20 : 8) + details.payload_bytes;
	struct frame frame = { .bytes = 14 + (ipv4 ? 20 : 40) + l4_bytes };
	uint8_t *ip = frame.data + 14, *l4 = ip + (ipv4 ? 20 : 40);
	size_t address_bytes = ipv4 ? 4 : 16;

	put16(frame.data + 12, ipv4 ? 0x0800 : 0x86dd);
	memcpy(l4 - 2 * address_bytes, key->src + 16 - address_bytes, address_bytes);
	memcpy(l4 - address_bytes, key->dst + 16 - address_bytes, address_bytes);
	if (ipv4) {
		put16(ip, 0x4500 | details.traffic_class);
		put16(ip + 2, 20 + l4_bytes);
		put16(ip + 8, 64 << 8 | key->ip_proto);
		put16(ip + 10, ~add_up(0, ip, 20));
	} else {
		put16(ip, 0x6000 | details.traffic_class << 4 | 0xa);
		put16(ip + 4, l4_bytes);
		put16(ip + 6, key->ip_proto << 8 | 64);
	}
	put16(l4, key->src_port);
	put16(l4 + 2, key->dst_port);
	if (tcp)
		put16(l4 + 12, 0x5000 | details.tcp_flags);
	else
		put16(l4 + 4, l4_bytes);
	for (size_t i = l4_bytes - details.payload_bytes; i < l4_bytes; i++)
		l4[i] = i * 7;
	put16(l4 + (tcp ? 16 : 6), ~add_up(key->ip_proto + l4_bytes, l4 - 2 * address_bytes,
					   2 * address_bytes + l4_bytes));
	return frame;
}

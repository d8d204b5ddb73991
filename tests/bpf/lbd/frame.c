// SPDX-License-Identifier: BSD-2-Clause
#include "frame.h"

#include "check_main.h"
#include "support/address.h"

#include <string.h>

static void put(struct frame *frame, const void *data, size_t size)
{
	if (size)
		memcpy(frame->bytes + frame->size, data, size);
	frame->size += size;
}

static void put_number(struct frame *frame, uint64_t value, int size)
{
	while (size--)
		frame->bytes[frame->size++] = value >> 8 * size;
}

static uint32_t sum_of(const uint8_t *data, size_t size)
{
	uint32_t sum = 0;

	for (size_t i = 0; i < size; i++)
		sum += i % 2 ? data[i] : data[i] << 8;
	return sum;
}

static uint16_t finish(uint32_t sum)
{
	while (sum >> 16)
		sum = (sum >> 16) + (sum & 0xffff);
	return ~sum;
}

static void store(uint8_t *at, uint16_t value)
{
	at[0] = value >> 8;
	at[1] = value;
}

uint16_t frame_residue(const uint8_t *data, size_t size, const uint8_t *pseudo_of)
{
	return finish(sum_of(data, size) +
		      (pseudo_of ? sum_of(pseudo_of + 8, 32) + pseudo_of[6] + size : 0));
}

static void put_ip(struct frame *frame, const struct frame_spec *spec, const struct address *from,
		   const struct address *to, size_t payload_bytes)
{
	uint8_t protocol = spec->udp ? IPPROTO_UDP : IPPROTO_TCP, ttl = 64 - spec->hops;
	bool ipv4 = address_family(from) == AF_INET;
	uint8_t *header = frame->bytes + FRAME_ETHERNET_BYTES;

	put_number(frame, ipv4 ? 0x0800 : 0x86dd, 2);
	if (ipv4) {
		put_number(frame, 0x45000000 | (20 + payload_bytes), 4);
		put_number(frame, 0x4000, 4);
		put_number(frame, (uint32_t)ttl << 24 | protocol << 16, 4);
	} else {
		put_number(frame, 0x60000000, 4);
		put_number(frame, payload_bytes << 16 | protocol << 8 | ttl, 4);
	}
	put(frame, address_raw(from), address_raw_size(from));
	put(frame, address_raw(to), address_raw_size(to));
	if (ipv4)
		store(header + 10, finish(sum_of(header, 20)));
}

struct frame frame_build(const struct frame_spec *spec)
{
	size_t bytes = (spec->udp ? 8 : 20) + spec->payload_bytes;
	struct frame frame = {};
	struct endpoint from, to;
	struct error error;

	ck_assert_int_eq(endpoint_parse(spec->from, false, &from, &error), 0);
	ck_assert_int_eq(endpoint_parse(spec->to, false, &to, &error), 0);
	put_number(&frame, 0x020000000001, 6);
	put_number(&frame, 0x020000000002, 6);
	put_ip(&frame, spec, &from.address, &to.address, bytes);

	uint8_t *transport = frame.bytes + frame.size;
	size_t address_bytes = 2 * address_raw_size(&from.address);

	put_number(&frame, (uint32_t)from.port << 16 | to.port, 4);
	if (spec->udp) {
		put_number(&frame, bytes << 16, 4);
	} else {
		put_number(&frame, (uint64_t)spec->seq << 32 | spec->ack, 8);
		put_number(&frame, (uint64_t)(0x5000 | spec->flags) << 48, 8);
	}
	put(&frame, spec->payload, spec->payload_bytes);

	uint16_t check = finish(sum_of(transport - address_bytes, address_bytes + bytes) + bytes +
				(spec->udp ? IPPROTO_UDP : IPPROTO_TCP));

	if (!spec->no_checksum)
		store(transport + (spec->udp ? 6 : 16), spec->udp && !check ? 0xffff : check);
	return frame;
}

bool frame_same_packet(const struct frame *a, const struct frame *b)
{
	return a->size == b->size &&
	       memcmp(a->bytes + FRAME_ETHERNET_BYTES, b->bytes + FRAME_ETHERNET_BYTES,
		      a->size - FRAME_ETHERNET_BYTES) == 0;
}

// SPDX-License-Identifier: BSD-2-Clause
#include "observe/capture_file.h"

#include <byteswap.h>
#include <pcap/dlt.h>
#include <stdbool.h>

#include "common/array.h"
#include "common/config/units.h"
#include "observe/capture_input.h"

#define MAX_RECORD_BYTES (16 << 20)
#define MAX_INTERFACES 65536
#define LINKTYPE_RAW 101

#define PCAP_MICROSECONDS 0xa1b2c3d4
#define PCAP_NANOSECONDS 0xa1b23c4d
#define PCAP_MODIFIED 0xa1b2cd34 /* of old patched tcpdumps, and of some home routers */
#define PCAP_HEADER_BYTES 24

#define BYTE_ORDER_MAGIC 0x1a2b3c4d
#define BLOCK_FRAME_BYTES 12 /* its type, and its length twice */
#define OPTION_RESOLUTION 9
#define OPTION_OFFSET 14

enum block_type {
	BLOCK_INTERFACE = 1,
	BLOCK_OLD_PACKET = 2,
	BLOCK_SIMPLE_PACKET = 3,
	BLOCK_PACKET = 6,
	BLOCK_SECTION = 0x0a0d0d0a,
};

struct interface {
	int link;
	uint32_t snap_bytes;
	uint64_t ticks_per_second;
	int64_t offset_s;
};

struct capture_file {
	struct capture_input *input;
	bool swapped;
	bool lengths_in_any_order;  /* as before pcap 2.4 */
	size_t record_header_bytes; /* 0 for pcapng */
	struct interface *interfaces;
	size_t interface_count;
	uint64_t last_ns;
};

static uint16_t get16(const struct capture_file *file, const uint8_t *at)
{
	uint16_t value;

	memcpy(&value, at, sizeof(value));
	return file->swapped ? bswap_16(value) : value;
}

static uint32_t get32(const struct capture_file *file, const uint8_t *at)
{
	uint32_t value;

	memcpy(&value, at, sizeof(value));
	return file->swapped ? bswap_32(value) : value;
}

static uint64_t get64(const struct capture_file *file, const uint8_t *at)
{
	uint64_t value;

	memcpy(&value, at, sizeof(value));
	return file->swapped ? bswap_64(value) : value;
}

static struct interface *add_interface(struct capture_file *file, uint16_t link_type,
				       uint32_t snap_bytes, struct error *error)
{
	struct interface *interface;

	if (file->interface_count == MAX_INTERFACES)
		return error_null(error, "more than %d interfaces", MAX_INTERFACES);
	interface = array_append(&file->interfaces, &file->interface_count, sizeof(*interface));
	if (!interface)
		return error_null(error, "out of memory");
	/* Files number the other link types that dpid knows as libpcap does. 14 is OpenBSD's raw
	 * IP. */
	*interface = (struct interface){ link_type == LINKTYPE_RAW || link_type == 14 ? DLT_RAW
										      : link_type,
					 snap_bytes, .ticks_per_second = 1000000 };
	return interface;
}

static bool is_pcap(uint32_t magic)
{
	return magic == PCAP_MICROSECONDS || magic == PCAP_NANOSECONDS || magic == PCAP_MODIFIED;
}

static int read_pcap_header(struct capture_file *file, uint32_t magic, struct error *error)
{
	struct interface *interface;
	const uint8_t *header;

	if (capture_input_peek(file->input, PCAP_HEADER_BYTES, &header, error) < 0)
		return -EIO;
	/* The upper bits of the link type tell of a checksum at each frame's end. */
	interface = add_interface(file, get32(file, header + 20), 0, error);
	if (!interface)
		return -ENOMEM;
	if (magic == PCAP_NANOSECONDS)
		interface->ticks_per_second = NS_PER_S;
	file->lengths_in_any_order = get16(file, header + 6) < 4;
	file->record_header_bytes = magic == PCAP_MODIFIED ? 24 : 16;
	return capture_input_skip(file->input, PCAP_HEADER_BYTES, error);
}

static int read_start(struct capture_file *file, int fd, struct error *error)
{
	const uint8_t *start;
	uint32_t magic;
	int result;

	file->input = capture_input_open(fd, error);
	result = file->input ? capture_input_peek(file->input, 4, &start, error) : -EIO;
	if (result <= 0)
		return result ?: error_set(error, ENODATA, "it is empty");
	file->swapped = is_pcap(bswap_32(get32(file, start)));
	magic = get32(file, start);
	if (is_pcap(magic))
		return read_pcap_header(file, magic, error);
	if (magic == BLOCK_SECTION)
		return 0;
	return error_set(
		error, EINVAL,
		"not a pcap or pcapng file (for another format: editcap FILE - | dpid -r -)");
}

struct capture_file *capture_file_open(int fd, const char *name, struct error *error)
{
	struct capture_file *file = error_calloc(sizeof(*file), error);

	if (!file || read_start(file, fd, error) == 0)
		return file;
	error_format_prefix(error, "%s", name);
	capture_file_close(file);
	return NULL;
}

void capture_file_close(struct capture_file *file)
{
	if (!file)
		return;
	capture_input_close(file->input);
	free(file->interfaces);
	free(file);
}

int capture_file_link(const struct capture_file *file)
{
	return file->record_header_bytes ? file->interfaces[0].link : -1;
}

static int damaged(const char *what, struct error *error)
{
	return error_set(error, EINVAL, "the file is damaged: %s", what);
}

/* Of a record whose start has been peeked at. */
static int take_record(struct capture_file *file, size_t bytes, const uint8_t **record,
		       struct error *error)
{
	if (bytes > MAX_RECORD_BYTES)
		return damaged("a record claims more than 16 MiB", error);
	if (capture_input_peek(file->input, bytes, record, error) < 0)
		return -EIO;
	return capture_input_skip(file->input, bytes, error);
}

static int next_in_pcap(struct capture_file *file, struct capture_frame *frame, struct error *error)
{
	const struct interface *interface = file->interfaces;
	uint64_t tick_ns = interface->ticks_per_second == NS_PER_S ? 1 : 1000;
	const uint8_t *record;
	int result = capture_input_peek(file->input, file->record_header_bytes, &record, error);

	if (result <= 0)
		return result;
	*frame = (struct capture_frame){
		.time_ns = get32(file, record) * NS_PER_S + get32(file, record + 4) * tick_ns,
		.bytes = get32(file, record + 8),
		.wire_bytes = get32(file, record + 12),
		.link = interface->link,
	};
	if (file->lengths_in_any_order && frame->bytes > frame->wire_bytes) {
		frame->bytes = frame->wire_bytes;
		frame->wire_bytes = get32(file, record + 8);
	}
	if (take_record(file, file->record_header_bytes + frame->bytes, &record, error) < 0)
		return -EIO;
	frame->data = record + file->record_header_bytes;
	return 1;
}

/* A power of 2 if the top bit is set, and else of 10. Gives 0 for one that does not fit. */
static uint64_t ticks_per_second(uint8_t resolution)
{
	uint64_t ticks = 1;

	for (int i = 0; i < (resolution & 0x7f); i++) {
		if (__builtin_mul_overflow(ticks, resolution & 0x80 ? 2 : 10, &ticks))
			return 0;
	}
	return ticks;
}

static int read_interface(struct capture_file *file, const uint8_t *body, size_t bytes,
			  struct error *error)
{
	struct interface *interface;

	if (bytes < 8)
		return damaged("an interface's block is too short", error);
	interface = add_interface(file, get16(file, body), get32(file, body + 4), error);
	if (!interface)
		return -EINVAL;
	for (size_t at = 8, length; at + 4 <= bytes; at += 4 + roundup(length, 4)) {
		uint16_t option = get16(file, body + at);

		length = get16(file, body + at + 2);
		if (!option || at + 4 + length > bytes)
			break;
		if (option == OPTION_RESOLUTION && length == 1)
			interface->ticks_per_second = ticks_per_second(body[at + 4]);
		if (option == OPTION_OFFSET && length == 8)
			interface->offset_s = get64(file, body + at + 4);
	}
	return interface->ticks_per_second ? 0 : damaged("an interface's clock is too fine", error);
}

static uint64_t time_of(const struct interface *interface, uint64_t ticks)
{
	uint64_t rate = interface->ticks_per_second, rest = ticks % rate;

	return (ticks / rate + interface->offset_s) * NS_PER_S +
	       (rate <= UINT32_MAX ? rest * NS_PER_S / rate : (uint64_t)(1e9 * rest / rate));
}

static int read_packet(struct capture_file *file, enum block_type type, const uint8_t *body,
		       size_t bytes, struct capture_frame *frame, struct error *error)
{
	size_t header_bytes = type == BLOCK_SIMPLE_PACKET ? 4 : 20;
	const struct interface *interface;
	uint32_t id = 0;

	if (bytes < header_bytes)
		return damaged("a packet's block is too short", error);
	if (type != BLOCK_SIMPLE_PACKET)
		id = type == BLOCK_PACKET ? get32(file, body) : get16(file, body);
	if (id >= file->interface_count)
		return damaged("a packet is of an interface that it does not describe", error);
	interface = &file->interfaces[id];
	*frame = (struct capture_frame){ body + header_bytes, .link = interface->link,
					 .wire_bytes = get32(file, body + header_bytes - 4) };
	if (type == BLOCK_SIMPLE_PACKET) {
		frame->bytes = MIN(frame->wire_bytes, interface->snap_bytes ?: UINT32_MAX);
	} else {
		frame->bytes = get32(file, body + 12);
		file->last_ns = time_of(interface, (uint64_t)get32(file, body + 4) << 32 |
							   get32(file, body + 8));
	}
	frame->time_ns = file->last_ns; /* a simple packet has none of its own */
	if (frame->bytes > bytes - header_bytes)
		return damaged("a packet is longer than its block", error);
	return 1;
}

/* Each section has a byte order and interfaces of its own. */
static int begin_section(struct capture_file *file, const uint8_t *block, struct error *error)
{
	file->swapped ^= get32(file, block + 8) != BYTE_ORDER_MAGIC;
	free(TAKE(file->interfaces));
	file->interface_count = 0;
	if (get32(file, block + 8) != BYTE_ORDER_MAGIC)
		return damaged("a section does not give its byte order", error);
	return 0;
}

/* Returns 1 for a packet, and 0 for any other block. */
static int read_block(struct capture_file *file, const uint8_t *block, struct capture_frame *frame,
		      struct error *error)
{
	uint32_t type = get32(file, block);
	size_t bytes;

	if (type == BLOCK_SECTION && begin_section(file, block, error) < 0)
		return -EINVAL;
	/* Some writers leave the padding out of the length. */
	bytes = roundup((size_t)get32(file, block + 4), 4);
	if (bytes < BLOCK_FRAME_BYTES)
		return damaged("a block is too short", error);
	if (type != BLOCK_INTERFACE && type != BLOCK_PACKET && type != BLOCK_SIMPLE_PACKET &&
	    type != BLOCK_OLD_PACKET)
		return capture_input_skip(file->input, bytes, error);
	if (take_record(file, bytes, &block, error) < 0)
		return -EIO;
	if (roundup((size_t)get32(file, block + bytes - 4), 4) != bytes)
		return damaged("a block's two lengths differ", error);
	if (type == BLOCK_INTERFACE)
		return read_interface(file, block + 8, bytes - BLOCK_FRAME_BYTES, error);
	return read_packet(file, type, block + 8, bytes - BLOCK_FRAME_BYTES, frame, error);
}

int capture_file_next(struct capture_file *file, struct capture_frame *frame, struct error *error)
{
	const uint8_t *block;
	int result;

	if (file->record_header_bytes)
		return next_in_pcap(file, frame, error);
	while ((result = capture_input_peek(file->input, BLOCK_FRAME_BYTES, &block, error)) > 0 &&
	       (result = read_block(file, block, frame, error)) == 0)
		continue;
	return result;
}

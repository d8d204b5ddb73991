// SPDX-License-Identifier: BSD-2-Clause
/* Capture files, and all that dpid itself reads of their packets. nDPI is left out. */
#include "fuzz.h"

#include <fcntl.h>

#include "common/frames/decode.h"
#include "observe/capture_file.h"
#include "observe/dns.h"
#include "observe/handshake.h"

#define MAX_FRAMES 100

static struct quic_crypto *crypto;

void fuzz_start(void)
{
	struct error error;

	crypto = quic_crypto_new(&error);
	assert(crypto);
}

static void check_message(UNUSED void *context, const struct dns_message *message)
{
	assert(*message->name && strlen(message->name) <= 253);
}

/* All packets count as one flow's. Each is a copy, so that a read past its end shows. */
static void try_frame(const struct capture_frame *frame, struct handshake *handshake,
		      struct dns_stream *stream)
{
	CLEANUP(free) uint8_t *copy = malloc(frame->bytes);
	struct decoded packet;
	struct segment segment;

	assert(copy);
	memcpy(copy, frame->data, frame->bytes);
	if (decode_frame(&(struct decoder){ .link = frame->link }, copy, frame->bytes, 0,
			 &packet) != DECODE_FLOW ||
	    !segment_parse(packet.ip, packet.ip_bytes, &segment))
		return;
	assert(segment.payload + segment.bytes <= copy + frame->bytes);
	handshake_feed(handshake, crypto, &segment);
	dns_stream_feed(stream, &segment, check_message, NULL);
}

void fuzz_one(const struct input *input)
{
	CLEANUP(close) int fd = open(fuzz_file(input), O_RDONLY | O_CLOEXEC);
	CLEAR(handshake_clear) struct handshake handshake = {};
	struct error error = { "" };
	struct capture_file *file = capture_file_open(fd, FUZZ_FILE, &error);
	struct dns_stream stream = {};
	struct capture_frame frame;

	if (!fuzz_accepted(file, &error))
		return;
	for (int i = 0; i < MAX_FRAMES && capture_file_next(file, &frame, &error) > 0; i++)
		try_frame(&frame, &handshake, &stream);
	capture_file_close(file);
}

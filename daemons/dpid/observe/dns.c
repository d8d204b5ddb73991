// SPDX-License-Identifier: BSD-2-Clause
#include "observe/dns.h"

#include <ctype.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>

#include "observe/cursor.h"

#define MAX_LABEL_BYTES 63
#define MAX_NAME_TEXT 253
#define POINTER 0xc0
#define MAX_POINTERS 16
#define FLAG_RESPONSE 0x8000
#define LENGTH_BYTES 2

static bool append_label(char *name, size_t *length, struct cursor label)
{
	if (label.overrun || *length + !!*length + label.left > MAX_NAME_TEXT)
		return false;
	if (*length)
		name[(*length)++] = '.';
	for (size_t i = 0; i < label.left; i++) {
		uint8_t byte = label.at[i];

		name[(*length)++] = byte < ' ' || byte > '~' || byte == '.' ? '?' : tolower(byte);
	}
	return true;
}

/* No client compresses a first question, but some servers would follow its pointers. */
static bool read_name(struct cursor whole, struct cursor *question, char *name)
{
	struct cursor elsewhere, *labels = question;
	size_t length = 0, bytes;
	int pointers = 0;

	while ((bytes = cursor_number(labels, 1))) {
		if (bytes >= POINTER && pointers++ < MAX_POINTERS) {
			size_t offset = (bytes - POINTER) << 8 | cursor_number(labels, 1);

			elsewhere = whole;
			cursor_take(&elsewhere, offset);
			labels = &elsewhere;
		} else if (bytes > MAX_LABEL_BYTES ||
			   !append_label(name, &length, cursor_take(labels, bytes))) {
			return false;
		}
	}
	if (!length)
		name[length++] = '.';
	name[length] = '\0';
	return !labels->overrun;
}

bool dns_parse(const uint8_t *payload, size_t bytes, struct dns_message *message)
{
	struct cursor cursor = cursor_of(payload, bytes);
	uint16_t questions;

	message->seq = message->bytes = 0;
	message->id = cursor_number(&cursor, 2);
	message->response = cursor_number(&cursor, 2) & FLAG_RESPONSE;
	questions = cursor_number(&cursor, 2);
	if (!questions)
		return false;
	cursor_take(&cursor, 6);
	if (!read_name(cursor_of(payload, bytes), &cursor, message->name))
		return false;
	/* A zero in the right place is all that this takes, and WireGuard's counter has one. */
	if (questions > 1 && strcmp(message->name, ".") == 0)
		return false;
	message->type = cursor_number(&cursor, 2);
	return !cursor_take(&cursor, 2).overrun;
}

static size_t message_end(const struct dns_stream *stream)
{
	if (stream->position < LENGTH_BYTES)
		return LENGTH_BYTES;
	return LENGTH_BYTES + (stream->head[0] << 8 | stream->head[1]);
}

/* Takes bytes up to the end of the present message, or of its length. */
static void read_part(struct dns_stream *stream, struct cursor *data, dns_message_fn *found,
		      void *context)
{
	struct cursor part =
		cursor_take(data, MIN(data->left, message_end(stream) - stream->position));
	size_t before = MIN(stream->position, sizeof(stream->head));
	size_t kept = MIN(part.left, sizeof(stream->head) - before);
	struct dns_message message;

	memcpy(stream->head + before, part.at, kept);
	stream->position += part.left;
	stream->next_seq += part.left;
	if (!stream->reported && before + kept > LENGTH_BYTES &&
	    dns_parse(stream->head + LENGTH_BYTES, before + kept - LENGTH_BYTES, &message)) {
		stream->reported = true;
		message.seq = stream->next_seq - stream->position + LENGTH_BYTES;
		message.bytes = message_end(stream) - LENGTH_BYTES;
		found(context, &message);
	}
	if (stream->position == message_end(stream)) {
		stream->position = 0;
		stream->reported = false;
	}
}

int dns_stream_feed(struct dns_stream *stream, const struct segment *segment, dns_message_fn *found,
		    void *context)
{
	struct cursor data = cursor_of(segment->payload, segment->bytes);
	bool syn = segment->tcp_flags & TH_SYN;
	uint32_t seq = segment->seq + syn;

	if (!syn && !data.left)
		return 0;
	if (!stream->started)
		stream->next_seq = seq;
	stream->started = true;
	if ((int32_t)(seq - stream->next_seq) > 0)
		return -EAGAIN;
	cursor_take(&data, stream->next_seq - seq);
	while (data.left)
		read_part(stream, &data, found, context);
	return 0;
}

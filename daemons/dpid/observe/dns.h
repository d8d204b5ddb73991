/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the question of each DNS message, from a datagram or from a TCP stream. */
#pragma once

#include "observe/segment.h"

#define DNS_NAME_BYTES 256
#define DNS_HEADER_BYTES 12
/* A TCP message's length, the header, the longest name, its type and its class. */
#define DNS_HEAD_BYTES (2 + DNS_HEADER_BYTES + 255 + 4)

struct dns_message {
	/*
	 * In lower case and with no final dot; the root is ".". A byte of a label that is a dot, or
	 * is not printable ASCII, becomes '?'.
	 */
	char name[DNS_NAME_BYTES];
	uint32_t seq;	/* over TCP, of its first byte after the length */
	uint16_t bytes; /* over TCP, that length */
	uint16_t id, type;
	bool response;
};

/*
 * One direction of a connection. Starts zeroed, and owns no memory. Without a SYN, it takes the
 * first segment to begin a message.
 */
struct dns_stream {
	uint32_t next_seq;
	uint32_t position; /* in the present message, counted from its length */
	bool started, reported;
	uint8_t head[DNS_HEAD_BYTES];
};

typedef void dns_message_fn(void *context, const struct dns_message *message);

/* Fails unless the bytes start a message, up to the end of its first question. */
bool dns_parse(const uint8_t *payload, size_t bytes, struct dns_message *message);

/*
 * Calls `found` once for each message, as soon as its question is whole. Bytes that were read
 * before are skipped. Returns 0, or -EAGAIN for a segment beyond a gap, which is left unread.
 */
int dns_stream_feed(struct dns_stream *stream, const struct segment *segment, dns_message_fn *found,
		    void *context);

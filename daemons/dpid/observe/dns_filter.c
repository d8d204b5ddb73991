// SPDX-License-Identifier: BSD-2-Clause
#include "observe/dns_filter.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>

#include "common/array.h"
#include "common/macro.h"

#define ID_BYTES 2
/* More messages than a segment of 64 KiB holds. */
#define MAX_SPANS 8192

struct span {
	uint32_t seq, bytes;
};

struct direction {
	struct dns_stream stream;
	struct span *blocked; /* in order; a retransmission must be blanked again */
	size_t count;
	bool has_forgotten;
	uint32_t known_seq; /* if it has, from where on it knows */
};

struct dns_filter {
	struct direction directions[2];
};

struct visit {
	struct direction *direction;
	struct dns_reading *reading;
};

void dns_filter_free(struct dns_filter *filter)
{
	for (size_t i = 0; filter && i < ARRAY_SIZE(filter->directions); i++)
		free(filter->directions[i].blocked);
	free(filter);
}

static bool is_blocked(struct dns_reading *reading, const struct dns_message *message)
{
	bool blocked = reading->judge(reading->context, message);

	reading->messages++;
	reading->blocked_messages += blocked;
	return blocked;
}

/* The range is counted from the start of the payload, and may reach past either end. */
static void blank(struct dns_reading *reading, const struct segment *segment, int64_t from,
		  int64_t to)
{
	from = MAX(from, 0);
	to = MIN(to, (int64_t)segment->bytes);
	if (from >= to)
		return;
	if (reading->blanked && !reading->has_blocked_bytes)
		memcpy(reading->blanked, segment->payload, segment->bytes);
	if (reading->blanked)
		memset(reading->blanked + from, 0, to - from);
	reading->has_blocked_bytes = true;
}

static void read_datagrams(const struct segment *segment, struct dns_reading *reading)
{
	size_t step = reading->segment_bytes ?: segment->bytes;

	for (size_t at = 0; at < segment->bytes; at += step) {
		struct dns_message message;

		if (dns_parse(segment->payload + at, MIN(step, segment->bytes - at), &message) &&
		    is_blocked(reading, &message))
			blank(reading, segment, at, at + step);
	}
}

static void forget_older_half(struct direction *direction)
{
	const struct span *last = &direction->blocked[MAX_SPANS / 2 - 1];

	direction->has_forgotten = true;
	direction->known_seq = last->seq + last->bytes;
	direction->count -= MAX_SPANS / 2;
	memmove(direction->blocked, last + 1, direction->count * sizeof(*last));
}

static void on_message(void *context, const struct dns_message *message)
{
	const struct visit *visit = context;
	struct direction *direction = visit->direction;
	struct span *span;

	if (!is_blocked(visit->reading, message))
		return;
	if (direction->count == MAX_SPANS)
		forget_older_half(direction);
	span = array_append(&direction->blocked, &direction->count, sizeof(*span));
	if (span) {
		*span = (struct span){ message->seq + ID_BYTES, message->bytes - ID_BYTES };
	} else {
		direction->has_forgotten = true;
		direction->known_seq = message->seq + message->bytes;
	}
}

static void read_stream(struct direction *direction, const struct segment *segment,
			struct dns_reading *reading)
{
	uint32_t seq = segment->seq + !!(segment->tcp_flags & TH_SYN);

	reading->unread = dns_stream_feed(&direction->stream, segment, on_message,
					  &(struct visit){ direction, reading }) < 0 ||
			  (segment->bytes && direction->has_forgotten &&
			   (int32_t)(seq - direction->known_seq) < 0);
	for (size_t i = direction->count; i--;) {
		int64_t from = (int32_t)(direction->blocked[i].seq - seq);

		if (from + direction->blocked[i].bytes <= 0)
			break;
		blank(reading, segment, from, from + direction->blocked[i].bytes);
	}
}

void dns_filter_read(struct dns_filter **filter, const struct segment *segment,
		     struct dns_reading *reading)
{
	if (segment->ip_proto != IPPROTO_TCP)
		read_datagrams(segment, reading);
	else if (*filter || (*filter = calloc(1, sizeof(**filter))))
		read_stream(&(*filter)->directions[reading->reply], segment, reading);
	else
		reading->unread = true;
}

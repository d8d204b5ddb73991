/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Has each DNS message of a packet judged, and blanks the blocked ones that cannot be dropped
 * alone. Dropping a TCP segment would stall every later message of its connection. A blanked
 * message keeps its length and its id, and asks nothing.
 */
#pragma once

#include "observe/dns.h"

struct dns_filter; /* a TCP connection's streams, and the bytes in them that are blocked */

/* Returns true to block the message. */
typedef bool dns_judge_fn(void *context, const struct dns_message *message);

struct dns_reading {
	dns_judge_fn *judge;
	void *context;
	uint8_t *blanked;	/* room for a copy of the payload, or NULL */
	uint16_t segment_bytes; /* of each datagram, if the packet stands for several; or 0 */
	bool reply;

	/* The outcome. */
	unsigned int messages, blocked_messages;
	bool has_blocked_bytes; /* and then `blanked` is filled */
	bool unread;		/* it lies beyond a gap, or too far back to tell */
};

/* *filter starts as NULL. */
void dns_filter_read(struct dns_filter **filter, const struct segment *segment,
		     struct dns_reading *reading);
void dns_filter_free(struct dns_filter *filter);

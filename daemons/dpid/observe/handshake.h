/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finds a flow's ClientHello, over TCP, QUIC or DTLS, and the host of its first HTTP request, in
 * pieces of any size and order.
 */
#pragma once

#include "observe/client_hello.h"
#include "observe/http_request.h"
#include "observe/quic.h"
#include "observe/segment.h"

enum handshake_state {
	HANDSHAKE_NONE,
	HANDSHAKE_GAP,	   /* a TCP client's first bytes may begin one, or a request */
	HANDSHAKE_PARTIAL, /* one has begun */
	HANDSHAKE_DONE,
};

/* Starts zeroed. */
struct handshake {
	enum handshake_state state;
	enum hello_transport transport; /* from HANDSHAKE_PARTIAL on */
	struct client_hello *hello;	/* as much as is known, or NULL */
	uint32_t quic_version;		/* only a claim, unless the transport is QUIC */

	enum http_result http; /* of the first request */
	char *http_host;       /* or NULL */

	bool preceded;	/* by another protocol's bytes, as with STARTTLS or a proxy */
	bool following; /* the stream of `client`, from `first_seq` on */
	uint32_t client, first_seq;
	struct reassembly stream;
	struct quic_client quic;
};

void handshake_feed(struct handshake *handshake, struct quic_crypto *crypto,
		    const struct segment *segment);
/* Whether a hello or a request is unfinished, and this segment shows nothing that comes after. */
bool handshake_goes_on(const struct handshake *handshake, const struct segment *segment);
/*
 * For a flow whose first QUIC connection is known. Gives the hello that this datagram belongs to,
 * as soon as that has its name or is whole.
 */
bool handshake_read_later_quic(struct handshake *handshake, struct quic_crypto *crypto,
			       const struct segment *segment, struct client_hello *hello);
void handshake_clear(struct handshake *handshake);

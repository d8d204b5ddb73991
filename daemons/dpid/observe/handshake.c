// SPDX-License-Identifier: BSD-2-Clause
#include "observe/handshake.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#include "observe/cursor.h"

#define RECORD_HANDSHAKE 22
#define TLS_MAJOR 3
#define DTLS_MAJOR 0xfe
#define TLS_RECORD_HEADER_BYTES 5
#define MESSAGE_HEADER_BYTES 4
#define QUIC_LONG_HEADER 0x80

static void stop_following(struct handshake *handshake, enum handshake_state state)
{
	reassembly_clear(&handshake->stream);
	/* Another connection may be half way through its hello. */
	if (state != HANDSHAKE_DONE || handshake->quic.count < 2)
		quic_client_clear(&handshake->quic);
	handshake->following = false;
	handshake->state = state;
	if (state != HANDSHAKE_NONE)
		return;
	handshake->preceded = true;
	free(TAKE(handshake->hello));
}

static void read_hello(struct handshake *handshake, enum hello_transport transport,
		       const uint8_t *message, size_t bytes)
{
	struct client_hello hello;
	enum hello_result result = client_hello_parse(message, bytes, transport, &hello);

	/* An authentic Initial is QUIC, whatever it holds. */
	if (result == HELLO_INVALID && transport != HELLO_QUIC) {
		stop_following(handshake, HANDSHAKE_NONE);
		return;
	}
	handshake->transport = transport;
	handshake->state = HANDSHAKE_PARTIAL;
	if (result == HELLO_WHOLE || *hello.name) {
		handshake->hello = handshake->hello ?: malloc(sizeof(hello));
		if (handshake->hello)
			*handshake->hello = hello;
	}
	if (result == HELLO_WHOLE)
		stop_following(handshake, HANDSHAKE_DONE);
}

/* Whether these bytes, however few, could begin a record with a ClientHello. */
static bool may_begin_tls(const uint8_t *data, size_t bytes)
{
	return data[0] == RECORD_HANDSHAKE && (bytes < 2 || data[1] == TLS_MAJOR) &&
	       (bytes <= TLS_RECORD_HEADER_BYTES ||
		data[TLS_RECORD_HEADER_BYTES] == CLIENT_HELLO_TYPE);
}

/* Removes the records' headers, in place. A hello may be spread over any number of them. */
static size_t join_records(uint8_t *stream, size_t bytes)
{
	struct cursor records = cursor_of(stream, bytes);
	size_t joined = 0;

	while (cursor_number(&records, 1) == RECORD_HANDSHAKE) {
		size_t stated = cursor_number(&records, 4) & 0xffff;
		struct cursor body = cursor_take(&records, MIN(stated, records.left));

		memmove(stream + joined, body.at, body.left);
		joined += body.left;
	}
	return joined;
}

/* A ClientHello may follow a request, as through a proxy. */
static void read_request(struct handshake *handshake, const uint8_t *stream, size_t bytes)
{
	char host[HTTP_HOST_BYTES];

	if (!handshake->preceded) {
		handshake->http = http_request_parse(stream, bytes, host);
		if (*host)
			handshake->http_host = strdup(host);
	}
	if (handshake->http == HTTP_POSSIBLE || handshake->http == HTTP_BEGUN)
		handshake->state = HANDSHAKE_GAP;
	else
		stop_following(handshake, HANDSHAKE_NONE);
}

static void read_tcp_stream(struct handshake *handshake)
{
	uint8_t stream[REASSEMBLY_BYTES];
	size_t bytes = reassembly_read(&handshake->stream, stream);

	if (bytes && !may_begin_tls(stream, bytes))
		read_request(handshake, stream, bytes);
	else if (bytes <= TLS_RECORD_HEADER_BYTES)
		handshake->state = HANDSHAKE_GAP;
	else
		read_hello(handshake, HELLO_TCP, stream, join_records(stream, bytes));
}

/* A stream is followed from its SYN. Later, as after STARTTLS, it takes a segment that looks right.
 */
static void feed_tcp(struct handshake *handshake, const struct segment *segment)
{
	bool syn = (segment->tcp_flags & (TH_SYN | TH_ACK)) == TH_SYN;
	bool begins = segment->bytes > TLS_RECORD_HEADER_BYTES &&
		      may_begin_tls(segment->payload, segment->bytes);
	uint32_t seq = segment->seq + syn;

	if ((syn && !handshake->stream.used) || (begins && !handshake->following) ||
	    (begins && handshake->state == HANDSHAKE_NONE &&
	     segment->sender != handshake->client)) {
		handshake->following = true;
		handshake->client = segment->sender;
		handshake->first_seq = seq;
	}
	if (!handshake->following || segment->sender != handshake->client || !segment->bytes ||
	    seq - handshake->first_seq >= REASSEMBLY_BYTES)
		return;
	/* Most first segments settle the matter alone, and need no copy. */
	if (seq == handshake->first_seq && !handshake->stream.used &&
	    !may_begin_tls(segment->payload, segment->bytes)) {
		read_request(handshake, segment->payload, segment->bytes);
		if (!handshake->following)
			return;
	}
	reassembly_add(&handshake->stream, seq - handshake->first_seq, segment->payload,
		       segment->bytes);
	read_tcp_stream(handshake);
}

/* Keeps a fragment of a ClientHello as TLS would have sent it. */
static bool add_dtls_record(struct reassembly *stream, struct cursor *datagram)
{
	uint16_t kind = cursor_number(datagram, 2);
	uint16_t epoch = cursor_number(datagram, 3);
	struct cursor record, header, fragment;
	size_t offset;

	cursor_take(datagram, 6); /* the record's number */
	record = cursor_vector(datagram, 2);
	header = cursor_take(&record, MESSAGE_HEADER_BYTES);
	cursor_take(&record, 2); /* the message's number */
	offset = cursor_number(&record, 3);
	fragment = cursor_vector(&record, 3);
	if (kind != (RECORD_HANDSHAKE << 8 | DTLS_MAJOR) || epoch || fragment.overrun ||
	    header.at[0] != CLIENT_HELLO_TYPE)
		return false;
	reassembly_add(stream, 0, header.at, header.left);
	reassembly_add(stream, MESSAGE_HEADER_BYTES + offset, fragment.at, fragment.left);
	return true;
}

static void feed_udp(struct handshake *handshake, struct quic_crypto *crypto,
		     const struct segment *segment)
{
	struct cursor datagram = cursor_of(segment->payload, segment->bytes);
	const struct quic_attempt *attempt;
	uint8_t message[REASSEMBLY_BYTES];
	bool dtls = false;

	if (handshake->following && segment->sender != handshake->client)
		return;
	attempt = quic_client_feed(&handshake->quic, crypto, segment->payload, segment->bytes);
	while (!handshake->quic.count && add_dtls_record(&handshake->stream, &datagram))
		dtls = true;
	if (attempt)
		handshake->quic_version = attempt->version;
	else if (!handshake->quic_version)
		handshake->quic_version = quic_peek_version(segment->payload, segment->bytes);
	if (!attempt && !dtls)
		return;
	handshake->following = true;
	handshake->client = segment->sender;
	read_hello(handshake, attempt ? HELLO_QUIC : HELLO_DTLS, message,
		   reassembly_read(attempt ? &attempt->stream : &handshake->stream, message));
}

void handshake_feed(struct handshake *handshake, struct quic_crypto *crypto,
		    const struct segment *segment)
{
	if (handshake->state == HANDSHAKE_DONE)
		return;
	if (segment->ip_proto == IPPROTO_TCP)
		feed_tcp(handshake, segment);
	else
		feed_udp(handshake, crypto, segment);
}

bool handshake_goes_on(const struct handshake *handshake, const struct segment *segment)
{
	if (handshake->state != HANDSHAKE_GAP && handshake->state != HANDSHAKE_PARTIAL)
		return false;
	if (segment->ip_proto != IPPROTO_TCP)
		return handshake->transport == HELLO_QUIC && segment->bytes &&
		       segment->payload[0] & QUIC_LONG_HEADER;
	return !segment->bytes || (segment->sender == handshake->client &&
				   segment->seq - handshake->first_seq < REASSEMBLY_BYTES);
}

bool handshake_read_later_quic(struct handshake *handshake, struct quic_crypto *crypto,
			       const struct segment *segment, struct client_hello *hello)
{
	const struct quic_attempt *attempt =
		quic_client_feed(&handshake->quic, crypto, segment->payload, segment->bytes);
	uint8_t message[REASSEMBLY_BYTES];

	return attempt && (client_hello_parse(message, reassembly_read(&attempt->stream, message),
					      HELLO_QUIC, hello) == HELLO_WHOLE ||
			   *hello->name);
}

void handshake_clear(struct handshake *handshake)
{
	free(TAKE(handshake->http_host));
	stop_following(handshake, HANDSHAKE_NONE);
}

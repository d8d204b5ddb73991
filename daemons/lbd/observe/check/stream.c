// SPDX-License-Identifier: BSD-2-Clause
/*
 * An exchange over TCP or TLS. HTTP is spoken on a plain bufferevent too: evhttp would hide the
 * errno which tells a shortage here from a dead backend, and would wait for a body that may never
 * end.
 */
#include "observe/check/attempt.h"
#include "observe/check/dialogue.h"
#include "observe/http_text.h"
#include "observe/probe_scheduler.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

/* A short answer is read to its end, so that the server has no broken pipe to log. */
#define DRAIN_NS (100 * NS_PER_MS)

/* Version 2's LOCAL command: the connection is the balancer's own, and has no client. */
static const uint8_t proxy_header[] = { '\r', '\n', '\r', '\n', 0,    '\r', '\n', 'Q',
					'U',  'I',  'T',  '\n', 0x20, 0,    0,	  0 };

struct stream {
	struct check_attempt *attempt;
	struct bufferevent *events;
	SSL *ssl;		   /* which `events` owns, or NULL */
	struct dialogue *dialogue; /* NULL until the handshake is over */
	uint64_t start_ns;
	size_t received;
	bool draining;
};

static void send_bytes(void *arg, const void *bytes, size_t length)
{
	struct stream *stream = arg;

	if (bufferevent_write(stream->events, bytes, length) < 0)
		check_decide_errno(&stream->attempt->verdict, "send", ENOMEM);
}

static void drain_if_decided(struct stream *stream)
{
	struct check_attempt *attempt = stream->attempt;
	/* In TLS 1.3 a server refuses our certificate one round trip after the handshake. */
	uint64_t round_trip_ns =
		stream->ssl && !stream->received ? units_now_ns() - stream->start_ns : 0;

	if (!attempt->verdict.outcome)
		return;
	if (!stream->draining)
		probe_arm(&attempt->deadline, DRAIN_NS + round_trip_ns);
	stream->draining = true;
	if (stream->received >= DIALOGUE_ANSWER_MAX_BYTES)
		check_attempt_finish(attempt);
}

static void begin_dialogue(struct stream *stream)
{
	struct check_attempt *attempt = stream->attempt;

	if (stream->dialogue || attempt->verdict.outcome)
		return;
	stream->dialogue = dialogue_begin(&(struct dialogue_setup){
		attempt->options, attempt->peer, .dns_id = (uint16_t)stream->start_ns,
		.verdict = &attempt->verdict, .send = send_bytes, .arg = stream });
	if (!stream->dialogue)
		check_decide_errno(&attempt->verdict, "send", ENOMEM);
}

static void take_input(struct stream *stream)
{
	char piece[4096];

	for (size_t length; (length = bufferevent_read(stream->events, piece, sizeof(piece)));) {
		stream->received += length;
		begin_dialogue(stream);
		if (stream->dialogue)
			dialogue_take(stream->dialogue, piece, length);
	}
}

static void on_read(UNUSED struct bufferevent *events, void *arg)
{
	take_input(arg);
	drain_if_decided(arg);
}

/* Libevent mixes the codes of SSL_get_error(), which name no library, with OpenSSL's errors. */
static unsigned long tls_error(struct bufferevent *events)
{
	unsigned long error;

	while ((error = bufferevent_get_openssl_error(events)))
		if (ERR_GET_LIB(error) == ERR_LIB_SSL &&
		    ERR_GET_REASON(error) != SSL_R_UNEXPECTED_EOF_WHILE_READING)
			break;
	return error;
}

static void judge_tls(struct stream *stream)
{
	const struct check_attempt *attempt = stream->attempt;
	struct check_verdict *verdict = &stream->attempt->verdict;
	long trust = attempt->options->ca ? SSL_get_verify_result(stream->ssl) : X509_V_OK;
	unsigned long error = tls_error(stream->events);

	if (error && !stream->received)
		check_reopen(verdict);
	if (trust == X509_V_ERR_HOSTNAME_MISMATCH || trust == X509_V_ERR_IP_ADDRESS_MISMATCH)
		check_decide(
			verdict, CHECK_FAILED,
			"TLS: the certificate is not for %.150s; set check_host to one of its names",
			*attempt->options->host ? attempt->options->host
						: address_text(&attempt->peer.address).text);
	else if (trust != X509_V_OK)
		check_decide(verdict, CHECK_FAILED, "TLS: the certificate is not trusted: %s",
			     X509_verify_cert_error_string(trust));
	else if (error)
		check_decide(verdict, CHECK_FAILED, "TLS: %s",
			     ERR_reason_error_string(error) ?: "an unknown error");
}

static void on_event(UNUSED struct bufferevent *events, short what, void *arg)
{
	struct stream *stream = arg;
	int error = what & BEV_EVENT_ERROR && !stream->ssl ? errno : 0;

	if (what & BEV_EVENT_CONNECTED) {
		begin_dialogue(stream);
		drain_if_decided(stream);
		return;
	}
	/* A TLS stream may report its end before its last data. */
	take_input(stream);
	if (stream->ssl)
		judge_tls(stream);
	if (stream->dialogue)
		dialogue_closed(stream->dialogue, error);
	check_decide(&stream->attempt->verdict, CHECK_FAILED, "closed with no TLS handshake");
	check_attempt_finish(stream->attempt);
}

/* The certificate must be for the host of the check, or else for the backend's address. */
static bool set_peer_name(SSL *ssl, const struct check_attempt *attempt)
{
	const struct health_options *options = attempt->options;
	X509_VERIFY_PARAM *wanted = SSL_get0_param(ssl);
	struct endpoint host = attempt->peer;
	char name[HEALTH_HOST_SIZE];

	if (http_text_server_name(name, options->host))
		return SSL_set_tlsext_host_name(ssl, name) &&
		       X509_VERIFY_PARAM_set1_host(wanted, name, 0);
	if (endpoint_parse(options->host, true, &host, &(struct error){}) < 0)
		host = attempt->peer;
	return X509_VERIFY_PARAM_set1_ip(wanted, address_raw(&host.address),
					 address_raw_size(&host.address));
}

static bool set_trust(SSL *ssl, const struct check_attempt *attempt)
{
	const struct pem_file *ca = attempt->options->ca;

	SSL_set_verify(ssl, ca ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
	return set_peer_name(ssl, attempt) && (!ca || SSL_set1_verify_cert_store(ssl, ca->store));
}

static void start_tls(struct stream *stream)
{
	struct check_attempt *attempt = stream->attempt;
	const struct pem_file *own = attempt->options->certificate;
	SSL *ssl = SSL_new(attempt->tls);

	if (!ssl || !set_trust(ssl, attempt))
		check_decide_errno(&attempt->verdict, "TLS", ENOMEM);
	else if (own &&
		 !SSL_use_cert_and_key(ssl, own->first, attempt->options->key->key, own->rest, 1))
		check_decide(&attempt->verdict, CHECK_FAILED, "TLS: cannot use check_cert_file: %s",
			     ERR_reason_error_string(ERR_peek_last_error()) ?: "an unknown error");
	ERR_clear_error();
	if (attempt->verdict.outcome) {
		SSL_free(ssl);
		return;
	}

	struct bufferevent *filter = bufferevent_openssl_filter_new(
		bufferevent_get_base(stream->events), stream->events, ssl,
		BUFFEREVENT_SSL_CONNECTING, BEV_OPT_CLOSE_ON_FREE);

	if (!filter) {
		check_decide_errno(&attempt->verdict, "TLS", ENOMEM);
		return;
	}
	stream->events = filter;
	stream->ssl = ssl;
}

static void open_exchange(struct stream *stream)
{
	struct check_attempt *attempt = stream->attempt;
	const struct health_options *options = attempt->options;

	/* Straight to the socket, which is empty: a check that only connects closes it at once. */
	if (options->subject.proxy_protocol &&
	    send(bufferevent_getfd(stream->events), proxy_header, sizeof(proxy_header), 0) < 0)
		check_decide_errno(&attempt->verdict, "send", errno);
	else if (attempt->connect_only || (options->kind == HEALTH_TCP && !options->script))
		check_pass(&attempt->verdict);
	else if (health_options_use_tls(options))
		start_tls(stream);
}

static void on_connected(UNUSED struct bufferevent *events, short what, void *arg)
{
	struct stream *stream = arg;
	struct check_attempt *attempt = stream->attempt;

	attempt->connected = what & BEV_EVENT_CONNECTED;
	if (attempt->connected)
		open_exchange(stream);
	else
		check_decide_errno(&attempt->verdict, "connect", errno);
	if (!attempt->verdict.outcome) {
		bufferevent_setcb(stream->events, on_read, NULL, on_event, stream);
		if (bufferevent_enable(stream->events, EV_READ | EV_WRITE) < 0)
			check_decide_errno(&attempt->verdict, "send", ENOMEM);
	}
	if (attempt->verdict.outcome)
		check_attempt_finish(attempt);
	else if (!stream->ssl)
		on_event(stream->events, BEV_EVENT_CONNECTED, stream);
}

static int start(struct check_attempt *attempt)
{
	/* Closing with a reset leaves no TIME_WAIT socket behind for each check. */
	static const struct linger reset = { .l_onoff = 1 };
	CLEANUP(close) int fd = check_attempt_connect(attempt, SOCK_STREAM);

	if (fd < 0)
		return fd;
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));

	struct stream *stream = attempt->state = malloc(sizeof(*stream));

	if (!stream)
		return -ENOMEM;
	*stream = (struct stream){ attempt, .start_ns = units_now_ns() };
	stream->events = bufferevent_socket_new(event_get_base(&attempt->deadline), fd,
						BEV_OPT_CLOSE_ON_FREE);
	if (!stream->events)
		return -ENOMEM;
	(void)TAKE_FD(fd);
	bufferevent_setcb(stream->events, NULL, NULL, on_connected, stream);
	/* With no address, this awaits the connect() that is under way. */
	return bufferevent_socket_connect(stream->events, NULL, 0) < 0 ? -ENOMEM : 0;
}

static void expire(struct check_attempt *attempt)
{
	const struct stream *stream = attempt->state;

	if (stream->dialogue)
		dialogue_expired(stream->dialogue);
	else
		check_decide(&attempt->verdict, CHECK_UNANSWERED, "no %s within %llu ms",
			     attempt->connected ? "TLS handshake" : "connection",
			     check_attempt_timeout_ms(attempt));
}

static void stop(void *state)
{
	struct stream *stream = state;

	if (stream->events)
		bufferevent_free(stream->events);
	dialogue_free(stream->dialogue);
	free(stream);
}

const struct check_method check_by_stream = { start, expire, stop, "connect" };

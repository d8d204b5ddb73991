// SPDX-License-Identifier: BSD-2-Clause
#include "observe/health/check.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "observe/health/http_text.h"
#include "observe/probe_scheduler.h"

#define MAX_HEAD_BYTES 16384
/* A short answer is read to its end, so that the server has no broken pipe to log. */
#define MAX_DRAIN_BYTES 65536
#define MAX_DRAIN_US 100000
/* A deadline that is noticed this late shows that this process was stalled, not the backend. */
#define STALL_US 500000

struct check {
	const struct health_options *options;
	union peer peer;
	SSL_CTX *tls;
	check_done_fn *done;
	void *arg;
	int fd; /* until the stream takes it over */
	struct event *connecting;
	struct bufferevent *stream;
	struct event *deadline;
	const char *awaited;
	uint64_t start_us;
	bool decided;
	struct check_result result;
};

/* The first verdict stands. */
__attribute__((format(printf, 3, 4))) static void
decide(struct check *attempt, enum check_outcome outcome, const char *format, ...)
{
	va_list args;

	if (attempt->decided)
		return;
	attempt->decided = true;
	attempt->result.outcome = outcome;
	attempt->result.duration_us = probe_scheduler_now_us() - attempt->start_us;
	va_start(args, format);
	vsnprintf(attempt->result.error, sizeof(attempt->result.error), format, args);
	va_end(args);
}

static void decide_passed(struct check *attempt)
{
	decide(attempt, CHECK_PASSED, "%s", "");
}

static void decide_errno(struct check *attempt, const char *action, int error)
{
	if (peer_error_is_local(error))
		decide(attempt, CHECK_SKIPPED, "not checked: %s", strerror(error));
	else
		decide(attempt, CHECK_FAILED, "%s: %s", action, strerror(error));
}

/* Reports from the deadline's callback, where no stream is at work on the attempt. */
static void finish(struct check *attempt)
{
	event_active(attempt->deadline, EV_TIMEOUT, 0);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
	struct check *attempt = arg;
	uint32_t timeout_ms = attempt->options->timeout_ms;

	(void)fd;
	(void)what;
	if (probe_scheduler_now_us() - attempt->start_us > timeout_ms * 1000ULL + STALL_US)
		decide(attempt, CHECK_SKIPPED, "not checked: lbd was stalled");
	decide(attempt, CHECK_FAILED, "no %s within %u ms", attempt->awaited, timeout_ms);
	attempt->done(attempt->arg, &attempt->result);
}

static void judge_answer(struct check *attempt)
{
	const struct health_options *options = attempt->options;
	struct evbuffer *input = bufferevent_get_input(attempt->stream);
	char head[MAX_HEAD_BYTES];
	ev_ssize_t length = evbuffer_copyout(input, head, sizeof(head));
	int status = http_text_status(head, length > 0 ? length : 0);

	if (status == HTTP_STATUS_INCOMPLETE && length < MAX_HEAD_BYTES)
		return;
	if (status == HTTP_STATUS_INCOMPLETE || status == HTTP_STATUS_INVALID)
		decide(attempt, CHECK_FAILED, "the answer is not HTTP");
	else if (status >= options->status_min && status <= options->status_max)
		decide_passed(attempt);
	else if (options->status_min == options->status_max)
		decide(attempt, CHECK_FAILED, "HTTP status %d, expected %u", status,
		       options->status_min);
	else
		decide(attempt, CHECK_FAILED, "HTTP status %d, expected %u-%u", status,
		       options->status_min, options->status_max);
	probe_scheduler_arm(attempt->deadline, MAX_DRAIN_US);
}

static void on_read(struct bufferevent *stream, void *arg)
{
	struct check *attempt = arg;

	if (!attempt->decided)
		judge_answer(attempt);
	if (evbuffer_get_length(bufferevent_get_input(stream)) >= MAX_DRAIN_BYTES)
		finish(attempt);
}

/* Libevent mixes the codes of SSL_get_error(), which name no library, with OpenSSL's errors. */
static const char *tls_error(struct bufferevent *stream)
{
	unsigned long error;

	while ((error = bufferevent_get_openssl_error(stream)))
		if (ERR_GET_LIB(error) == ERR_LIB_SSL)
			return ERR_reason_error_string(error);
	return NULL;
}

static void on_stream_event(struct bufferevent *stream, short what, void *arg)
{
	struct check *attempt = arg;
	int error = errno;

	if (what & BEV_EVENT_CONNECTED) {
		attempt->awaited = "HTTP answer";
		return;
	}
	/* A TLS stream may report its end before its last data. */
	if (!attempt->decided)
		judge_answer(attempt);

	bool tls = attempt->options->kind == HEALTH_HTTPS;
	const char *reason = tls ? tls_error(stream) : NULL;

	if (reason)
		decide(attempt, CHECK_FAILED, "TLS: %s", reason);
	else if (!tls && (what & BEV_EVENT_ERROR))
		decide_errno(attempt, "no HTTP answer", error);
	else
		decide(attempt, CHECK_FAILED, "closed with no %s", attempt->awaited);
	finish(attempt);
}

static struct bufferevent *open_tls_stream(struct check *attempt, struct event_base *base)
{
	char name[HEALTH_HOST_SIZE];
	SSL *ssl = SSL_new(attempt->tls);

	if (!ssl)
		return NULL;
	if (http_text_server_name(name, attempt->options->host))
		SSL_set_tlsext_host_name(ssl, name);
	return bufferevent_openssl_socket_new(base, attempt->fd, ssl, BUFFEREVENT_SSL_CONNECTING,
					      BEV_OPT_CLOSE_ON_FREE);
}

static bool send_request(struct check *attempt)
{
	struct event_base *base = event_get_base(attempt->deadline);
	bool tls = attempt->options->kind == HEALTH_HTTPS;
	char request[HTTP_REQUEST_SIZE];
	size_t length = http_text_request(request, attempt->options, &attempt->peer);

	attempt->awaited = tls ? "TLS handshake" : "HTTP answer";
	attempt->stream = tls ? open_tls_stream(attempt, base)
			      : bufferevent_socket_new(base, attempt->fd, BEV_OPT_CLOSE_ON_FREE);
	if (!attempt->stream)
		return false;
	attempt->fd = -1;
	bufferevent_setcb(attempt->stream, on_read, NULL, on_stream_event, attempt);
	return !bufferevent_write(attempt->stream, request, length) &&
	       !bufferevent_enable(attempt->stream, EV_READ | EV_WRITE);
}

static void on_connected(evutil_socket_t fd, short what, void *arg)
{
	struct check *attempt = arg;
	int error = 0;
	socklen_t size = sizeof(error);

	(void)what;
	getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size);
	if (error)
		decide_errno(attempt, "connect", error);
	else if (attempt->options->kind == HEALTH_TCP)
		decide_passed(attempt);
	else if (!send_request(attempt))
		decide_errno(attempt, "send", ENOMEM);
	if (attempt->decided)
		finish(attempt);
}

static int start_connecting(struct check *attempt, struct event_base *base)
{
	/* Closing with a reset leaves no TIME_WAIT socket behind for each check. */
	static const struct linger reset = { .l_onoff = 1 };
	static const int on = 1;

	attempt->fd = peer_connect(&attempt->peer, SOCK_STREAM);
	if (attempt->fd < 0)
		return attempt->fd;
	setsockopt(attempt->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
	setsockopt(attempt->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	attempt->connecting = event_new(base, attempt->fd, EV_WRITE, on_connected, attempt);
	return !attempt->connecting || event_add(attempt->connecting, NULL) ? -ENOMEM : 0;
}

struct check *check_start(struct event_base *base, struct ssl_ctx_st *tls, const union peer *peer,
			  const struct health_options *options, check_done_fn *done, void *arg)
{
	struct check *attempt = malloc(sizeof(*attempt));

	if (!attempt)
		return NULL;
	*attempt = (struct check){
		.options = options,
		.peer = *peer,
		.tls = tls,
		.done = done,
		.arg = arg,
		.fd = -1,
		.deadline = evtimer_new(base, on_deadline, attempt),
		.awaited = "connection",
		.start_us = probe_scheduler_now_us(),
	};
	if (!attempt->deadline ||
	    probe_scheduler_arm(attempt->deadline, options->timeout_ms * 1000ULL)) {
		check_free(attempt);
		return NULL;
	}

	int error = start_connecting(attempt, base);

	if (error) {
		decide_errno(attempt, "connect", -error);
		finish(attempt);
	}
	return attempt;
}

void check_free(struct check *attempt)
{
	if (!attempt)
		return;
	if (attempt->connecting)
		event_free(attempt->connecting);
	if (attempt->stream)
		bufferevent_free(attempt->stream);
	if (attempt->deadline)
		event_free(attempt->deadline);
	if (attempt->fd >= 0)
		close(attempt->fd);
	free(attempt);
}

// SPDX-License-Identifier: BSD-2-Clause
#include "observe/health/check.h"

#include "observe/health/http_text.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdarg.h>
#include <string.h>

#define MAX_HEAD_BYTES 16384
/* A short answer is read to its end, so that the server has no broken pipe to log. */
#define MAX_DRAIN_BYTES 65536
#define MAX_DRAIN_NS (100 * NS_PER_MS)
/* A deadline that is noticed this late shows that this process was stalled, not the backend. */
#define STALL_NS (500 * NS_PER_MS)

struct check {
	const struct health_options *options;
	struct endpoint peer;
	SSL_CTX *tls;
	check_done_fn *done;
	void *arg;
	struct bufferevent *stream;
	struct event deadline;
	const char *awaited;
	uint64_t start_ns;
	bool decided;
	struct check_result result;
};

/* The first verdict stands. */
static PRINTF(3, 4) void decide(struct check *check, enum check_outcome outcome, const char *format,
				...)
{
	va_list args;

	if (check->decided)
		return;
	check->decided = true;
	check->result.outcome = outcome;
	check->result.duration_ns = units_now_ns() - check->start_ns;
	va_start(args, format);
	vsnprintf(check->result.error, sizeof(check->result.error), format, args);
	va_end(args);
}

static void decide_errno(struct check *check, const char *action, int error)
{
	/* These tell of a shortage on this host, not of the backend or the way to it. */
	if (error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS ||
	    error == EAGAIN || error == EADDRINUSE || error == EADDRNOTAVAIL)
		decide(check, CHECK_SKIPPED, "not checked: %s", strerror(error));
	else
		decide(check, CHECK_FAILED, "%s: %s", action, strerror(error));
}

/* Reports from the deadline's callback, where no stream is at work on the check. */
static void finish(struct check *check)
{
	event_active(&check->deadline, EV_TIMEOUT, 0);
}

static void on_deadline(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct check *check = arg;
	uint64_t timeout_ns = check->options->timeout_ns;

	if (units_now_ns() - check->start_ns > timeout_ns + STALL_NS)
		decide(check, CHECK_SKIPPED, "not checked: lbd was stalled");
	decide(check, CHECK_FAILED, "no %s within %llu ms", check->awaited, timeout_ns / NS_PER_MS);
	check->done(check->arg, &check->result);
}

static void judge_answer(struct check *check)
{
	const struct health_options *options = check->options;
	struct evbuffer *input = bufferevent_get_input(check->stream);
	char head[MAX_HEAD_BYTES];
	ev_ssize_t length = evbuffer_copyout(input, head, sizeof(head));
	int status = http_text_status(head, length > 0 ? length : 0);

	if (status == HTTP_STATUS_INCOMPLETE && length < MAX_HEAD_BYTES)
		return;
	if (status == HTTP_STATUS_INCOMPLETE || status == HTTP_STATUS_INVALID)
		decide(check, CHECK_FAILED, "the answer is not HTTP");
	else if (status >= options->status_min && status <= options->status_max)
		decide(check, CHECK_PASSED, "%s", "");
	else if (options->status_min == options->status_max)
		decide(check, CHECK_FAILED, "HTTP status %d, expected %u", status,
		       options->status_min);
	else
		decide(check, CHECK_FAILED, "HTTP status %d, expected %u-%u", status,
		       options->status_min, options->status_max);
	probe_arm(&check->deadline, MAX_DRAIN_NS);
}

static void on_read(struct bufferevent *stream, void *arg)
{
	struct check *check = arg;

	if (!check->decided)
		judge_answer(check);
	if (evbuffer_get_length(bufferevent_get_input(stream)) >= MAX_DRAIN_BYTES)
		finish(check);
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
	struct check *check = arg;
	int error = errno;

	if (what & BEV_EVENT_CONNECTED) {
		check->awaited = "HTTP answer";
		return;
	}
	/* A TLS stream may report its end before its last data. */
	if (!check->decided)
		judge_answer(check);

	bool tls = check->options->kind == HEALTH_HTTPS;
	const char *reason = tls ? tls_error(stream) : NULL;

	if (reason)
		decide(check, CHECK_FAILED, "TLS: %s", reason);
	else if (!tls && (what & BEV_EVENT_ERROR))
		decide_errno(check, "no HTTP answer", error);
	else
		decide(check, CHECK_FAILED, "closed with no %s", check->awaited);
	finish(check);
}

static bool start_tls(struct check *check)
{
	char name[HEALTH_HOST_SIZE];
	SSL *ssl = SSL_new(check->tls);

	if (!ssl)
		return false;
	if (http_text_server_name(name, check->options->host))
		SSL_set_tlsext_host_name(ssl, name);

	struct bufferevent *stream = bufferevent_openssl_filter_new(
		bufferevent_get_base(check->stream), check->stream, ssl, BUFFEREVENT_SSL_CONNECTING,
		BEV_OPT_CLOSE_ON_FREE);

	check->stream = stream ?: check->stream;
	return stream;
}

static bool send_request(struct check *check)
{
	bool tls = check->options->kind == HEALTH_HTTPS;
	char request[HTTP_REQUEST_SIZE];
	size_t length = http_text_request(request, check->options, &check->peer);

	check->awaited = tls ? "TLS handshake" : "HTTP answer";
	if (tls && !start_tls(check))
		return false;
	bufferevent_setcb(check->stream, on_read, NULL, on_stream_event, check);
	return !bufferevent_write(check->stream, request, length) &&
	       !bufferevent_enable(check->stream, EV_READ | EV_WRITE);
}

static void on_connected(UNUSED struct bufferevent *stream, short what, void *arg)
{
	struct check *check = arg;

	if (!(what & BEV_EVENT_CONNECTED))
		decide_errno(check, "connect", errno);
	else if (check->options->kind == HEALTH_TCP)
		decide(check, CHECK_PASSED, "%s", "");
	else if (!send_request(check))
		decide_errno(check, "send", ENOMEM);
	if (check->decided)
		finish(check);
}

static int start_connecting(struct check *check, struct event_base *base)
{
	/* Closing with a reset leaves no TIME_WAIT socket behind for each check. */
	static const struct linger reset = { .l_onoff = 1 };
	CLEANUP(close) int fd = probe_connect(&check->peer, SOCK_STREAM);

	if (fd < 0)
		return fd;
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	check->stream = bufferevent_socket_new(base, fd, BEV_OPT_CLOSE_ON_FREE);
	if (!check->stream)
		return -ENOMEM;
	fd = -1;
	bufferevent_setcb(check->stream, NULL, NULL, on_connected, check);
	/* With no address, this awaits the connect() that is under way. */
	return bufferevent_socket_connect(check->stream, NULL, 0) < 0 ? -ENOMEM : 0;
}

struct check *check_start(struct event_base *base, struct ssl_ctx_st *tls,
			  const struct endpoint *peer, const struct health_options *options,
			  check_done_fn *done, void *arg)
{
	struct check *check = malloc(sizeof(*check));

	if (!check)
		return NULL;
	*check = (struct check){
		options, *peer, tls, done, arg, .awaited = "connection", .start_ns = units_now_ns()
	};
	evtimer_assign(&check->deadline, base, on_deadline, check);

	int error = probe_arm(&check->deadline, options->timeout_ns) < 0
			    ? -ENOMEM
			    : start_connecting(check, base);

	if (error) {
		decide_errno(check, "connect", -error);
		finish(check);
	}
	return check;
}

void check_free(struct check *check)
{
	if (!check)
		return;
	if (check->stream)
		bufferevent_free(check->stream);
	event_del(&check->deadline);
	free(check);
}

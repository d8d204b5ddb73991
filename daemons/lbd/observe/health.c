// SPDX-License-Identifier: BSD-2-Clause
#include "observe/health.h"

#include "observe/http_text.h"
#include "observe/probe_scheduler.h"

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
/* Leaves room for a tunnel's header. */
#define DIRECT_SEGMENT_BYTES 1180

enum outcome {
	CHECK_UNDECIDED,
	CHECK_PASSED,
	CHECK_FAILED,
	CHECK_UNANSWERED,
	CHECK_SKIPPED, /* this host was short of something */
};

struct health {
	struct probe_scheduler scheduler;
	SSL_CTX *tls;
};

struct health_probe {
	struct health *health;
	struct endpoint backend;
	struct health_options options;
	struct health_path path;
	struct health_status status;
	struct probe_job job;
	health_change_fn *on_change;
	void *arg;

	/* Of the check that is under way: */
	struct endpoint peer;
	bool direct;  /* the connection is to the service's address */
	bool prelude; /* another follows it, to the backend's other address */
	struct bufferevent *stream;
	struct event deadline;
	const char *awaited;
	uint64_t start_ns;
	enum outcome outcome;
};

/* The first verdict stands. */
static PRINTF(3, 4) void decide(struct health_probe *probe, enum outcome outcome,
				const char *format, ...)
{
	va_list args;

	if (probe->outcome)
		return;
	if (probe->options.kind == HEALTH_ADDRESS && !probe->direct && outcome != CHECK_SKIPPED) {
		outcome = CHECK_PASSED; /* nothing speaks against it */
		format = "";
	}
	probe->outcome = outcome;
	if (outcome != CHECK_SKIPPED)
		probe->status.duration_ns = units_now_ns() - probe->start_ns;
	va_start(args, format);
	vsnprintf(probe->status.error, sizeof(probe->status.error), format, args);
	va_end(args);
}

static void decide_errno(struct health_probe *probe, const char *action, int error)
{
	/* These tell of a shortage on this host, not of the backend or the way to it. */
	if (error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS ||
	    error == EAGAIN || error == EADDRINUSE || error == EADDRNOTAVAIL)
		decide(probe, CHECK_SKIPPED, "not checked: %s", strerror(error));
	else if (error == EHOSTUNREACH || error == ENETUNREACH || error == EHOSTDOWN ||
		 error == ETIMEDOUT)
		decide(probe, CHECK_UNANSWERED, "%s: %s", action, strerror(error));
	else
		decide(probe, CHECK_FAILED, "%s: %s", action, strerror(error));
}

/* Reports from the deadline's callback, where no stream is at work on the check. */
static void finish(struct health_probe *probe)
{
	event_active(&probe->deadline, EV_TIMEOUT, 0);
}

static void judge_answer(struct health_probe *probe)
{
	const struct health_options *options = &probe->options;
	struct evbuffer *input = bufferevent_get_input(probe->stream);
	char head[MAX_HEAD_BYTES];
	ev_ssize_t length = evbuffer_copyout(input, head, sizeof(head));
	int status = http_text_status(head, length > 0 ? length : 0);

	if (status == HTTP_STATUS_INCOMPLETE && length < MAX_HEAD_BYTES)
		return;
	if (status == HTTP_STATUS_INCOMPLETE || status == HTTP_STATUS_INVALID)
		decide(probe, CHECK_FAILED, "the answer is not HTTP");
	else if (status >= options->status_min && status <= options->status_max)
		decide(probe, CHECK_PASSED, "%s", "");
	else if (options->status_min == options->status_max)
		decide(probe, CHECK_FAILED, "HTTP status %d, expected %u", status,
		       options->status_min);
	else
		decide(probe, CHECK_FAILED, "HTTP status %d, expected %u-%u", status,
		       options->status_min, options->status_max);
	probe_arm(&probe->deadline, MAX_DRAIN_NS);
}

static void on_read(struct bufferevent *stream, void *arg)
{
	struct health_probe *probe = arg;

	if (!probe->outcome)
		judge_answer(probe);
	if (evbuffer_get_length(bufferevent_get_input(stream)) >= MAX_DRAIN_BYTES)
		finish(probe);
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
	struct health_probe *probe = arg;
	int error = errno;

	if (what & BEV_EVENT_CONNECTED) {
		probe->awaited = "HTTP answer";
		return;
	}
	/* A TLS stream may report its end before its last data. */
	if (!probe->outcome)
		judge_answer(probe);

	bool tls = probe->options.kind == HEALTH_HTTPS;
	const char *reason = tls ? tls_error(stream) : NULL;

	if (reason)
		decide(probe, CHECK_FAILED, "TLS: %s", reason);
	else if (!tls && (what & BEV_EVENT_ERROR))
		decide_errno(probe, "no HTTP answer", error);
	else
		decide(probe, CHECK_FAILED, "closed with no %s", probe->awaited);
	finish(probe);
}

static bool start_tls(struct health_probe *probe)
{
	char name[HEALTH_HOST_SIZE];
	SSL *ssl = SSL_new(probe->health->tls);

	if (!ssl)
		return false;
	if (http_text_server_name(name, probe->options.host))
		SSL_set_tlsext_host_name(ssl, name);

	struct bufferevent *stream = bufferevent_openssl_filter_new(
		bufferevent_get_base(probe->stream), probe->stream, ssl, BUFFEREVENT_SSL_CONNECTING,
		BEV_OPT_CLOSE_ON_FREE);

	probe->stream = stream ?: probe->stream;
	return stream;
}

static bool send_request(struct health_probe *probe)
{
	bool tls = probe->options.kind == HEALTH_HTTPS;
	char request[HTTP_REQUEST_SIZE];
	size_t length = http_text_request(request, &probe->options, &probe->peer);

	probe->awaited = tls ? "TLS handshake" : "HTTP answer";
	if (tls && !start_tls(probe))
		return false;
	bufferevent_setcb(probe->stream, on_read, NULL, on_stream_event, probe);
	return !bufferevent_write(probe->stream, request, length) &&
	       !bufferevent_enable(probe->stream, EV_READ | EV_WRITE);
}

static void connect_to(struct health_probe *probe, uint16_t port);

static void connect_again(struct health_probe *probe, bool direct, uint16_t port)
{
	bufferevent_free(TAKE(probe->stream));
	probe->prelude = false;
	probe->direct = direct;
	connect_to(probe, port);
}

static void on_connected(UNUSED struct bufferevent *stream, short what, void *arg)
{
	struct health_probe *probe = arg;
	bool by_address = probe->options.kind == HEALTH_ADDRESS;
	/* Where only an address is in question, a refusal shows that it is there. */
	bool connected =
		what & BEV_EVENT_CONNECTED ||
		(errno == ECONNREFUSED && (by_address || (probe->prelude && !probe->path.tcp)));

	if (connected && probe->prelude) {
		connect_again(probe, by_address,
			      by_address ? probe->peer.port : probe->options.port);
		return;
	}
	if (!connected)
		decide_errno(probe, "connect", errno);
	else if (probe->options.kind == HEALTH_TCP || by_address)
		decide(probe, CHECK_PASSED, "%s", "");
	else if (!send_request(probe))
		decide_errno(probe, "send", ENOMEM);
	probe->direct &= !connected;
	if (probe->outcome)
		finish(probe);
}

/* The datapath knows a direct check by its port, which bind() keeps from all other sockets. */
static int take_path(const struct health_probe *probe, int fd)
{
	const struct health_path *path = &probe->path;
	struct sockaddr_storage local = { .ss_family = address_family(&probe->peer.address) };
	socklen_t size = sizeof(local);

	if (probe->direct) {
		setsockopt(fd, IPPROTO_TCP, TCP_MAXSEG, &(int){ DIRECT_SEGMENT_BYTES },
			   sizeof(int));
		if (setsockopt(fd, SOL_SOCKET, SO_PRIORITY, &path->direct_tag, sizeof(uint32_t)))
			return error_negative(errno);
	} else if (!address_is_any(&path->source)) {
		setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){ 1 }, sizeof(int));
		size = endpoint_to_sockaddr(&(struct endpoint){ .address = path->source }, &local);
	} else {
		return 0;
	}
	return bind(fd, (struct sockaddr *)&local, size) < 0 ? error_negative(errno) : 0;
}

static int start_connecting(struct health_probe *probe)
{
	/* Closing with a reset leaves no TIME_WAIT socket behind for each check. */
	static const struct linger reset = { .l_onoff = 1 };
	CLEANUP(close) int fd = probe_socket(&probe->peer, SOCK_STREAM);
	int result = fd < 0 ? fd : take_path(probe, fd) ?: probe_connect_socket(fd, &probe->peer);

	if (result < 0)
		return result;
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	probe->stream =
		bufferevent_socket_new(probe->health->scheduler.base, fd, BEV_OPT_CLOSE_ON_FREE);
	if (!probe->stream)
		return -ENOMEM;
	(void)TAKE_FD(fd);
	bufferevent_setcb(probe->stream, NULL, NULL, on_connected, probe);
	/* With no address, this awaits the connect() that is under way. */
	return bufferevent_socket_connect(probe->stream, NULL, 0) < 0 ? -ENOMEM : 0;
}

static void connect_to(struct health_probe *probe, uint16_t port)
{
	probe->peer = (struct endpoint){ probe->backend.address, port };

	int error = start_connecting(probe);

	if (error) {
		decide_errno(probe, "connect", -error);
		finish(probe);
	}
}

static void start_check(void *arg)
{
	struct health_probe *probe = arg;
	uint16_t port = probe->options.port ?: probe->backend.port;
	bool by_address = probe->options.kind == HEALTH_ADDRESS;

	probe->direct = probe->path.direct_tag && !by_address;
	probe->prelude = probe->path.direct_tag && (by_address || port != probe->backend.port);
	probe->awaited = "connection";
	probe->start_ns = units_now_ns();
	probe->outcome = CHECK_UNDECIDED;
	if (probe_arm(&probe->deadline, probe->options.timeout_ns) < 0) {
		decide_errno(probe, "connect", ENOMEM);
		finish(probe);
	} else {
		connect_to(probe, probe->prelude && probe->path.tcp ? probe->backend.port : port);
	}
}

static void end_check(struct health_probe *probe)
{
	if (probe->stream)
		bufferevent_free(TAKE(probe->stream));
	event_del(&probe->deadline);
	probe_job_done(&probe->job);
}

void health_status_count(struct health_status *status, bool passed, uint32_t rise, uint32_t fall)
{
	status->passed += passed;
	status->failed += !passed;
	if (status->unproven) {
		status->unproven = false;
		status->up = passed;
	}
	status->streak = passed == status->up ? 0 : status->streak + 1;
	if (status->streak < (passed ? rise : fall))
		return;
	status->up = passed;
	status->streak = 0;
	status->transitions++;
}

static void count_outcome(struct health_probe *probe)
{
	const struct health_options *options = &probe->options;
	struct health_status *status = &probe->status;

	if (probe->outcome == CHECK_SKIPPED) {
		status->skipped++;
		return;
	}
	health_status_count(status, probe->outcome == CHECK_PASSED, options->rise, options->fall);
	status->silences = probe->outcome == CHECK_UNANSWERED ? status->silences + 1 : 0;
	status->silent = status->silences >= options->fall || (status->silent && status->silences);
}

static void on_deadline(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct health_probe *probe = arg;
	const struct health_status before = probe->status, *status = &probe->status;
	unsigned long long timeout_ms = probe->options.timeout_ns / NS_PER_MS;

	if (units_now_ns() - probe->start_ns > probe->options.timeout_ns + STALL_NS)
		decide(probe, CHECK_SKIPPED, "not checked: lbd was stalled");
	if (probe->direct)
		decide(probe, CHECK_UNANSWERED,
		       "no connection within %llu ms at the service address: does it have %s?",
		       timeout_ms, address_text(&probe->path.service).text);
	decide(probe, CHECK_UNANSWERED, "no %s within %llu ms", probe->awaited, timeout_ms);
	count_outcome(probe);
	end_check(probe);
	if (probe->on_change && (status->up != before.up || status->unproven != before.unproven ||
				 status->silent != before.silent))
		probe->on_change(probe->arg, status->up);
}

struct health *health_new(struct event_base *base)
{
	CLEANUP(free) struct health *health = calloc(1, sizeof(*health));

	if (health)
		health->tls = SSL_CTX_new(TLS_client_method());
	if (!health || !health->tls)
		return NULL;
	SSL_CTX_set_verify(health->tls, SSL_VERIFY_NONE, NULL);
	probe_scheduler_init(&health->scheduler, base, 2);
	return TAKE(health);
}

void health_free(struct health *health)
{
	if (!health)
		return;
	SSL_CTX_free(health->tls);
	probe_scheduler_stop(&health->scheduler);
	free(health);
}

struct health_probe *health_probe_new(struct health *health, const struct endpoint *backend,
				      const struct health_options *options, bool up,
				      health_change_fn *on_change, void *arg)
{
	struct health_probe *probe = malloc(sizeof(*probe));

	if (!probe)
		return NULL;
	*probe = (struct health_probe){ health, *backend, .status.up = up, .on_change = on_change,
					.arg = arg };
	probe_job_init(&probe->job, &health->scheduler, start_check, probe);
	evtimer_assign(&probe->deadline, health->scheduler.base, on_deadline, probe);
	health_probe_configure(probe, options);
	return probe;
}

void health_probe_free(struct health_probe *probe)
{
	if (!probe)
		return;
	end_check(probe);
	probe_job_stop(&probe->job);
	free(probe);
}

static bool same_check(const struct health_options *a, const struct health_options *b)
{
	return a->kind == b->kind && a->port == b->port && !strcmp(a->path, b->path) &&
	       !strcmp(a->host, b->host) && a->status_min == b->status_min &&
	       a->status_max == b->status_max && a->timeout_ns == b->timeout_ns;
}

void health_probe_configure(struct health_probe *probe, const struct health_options *options)
{
	if (!same_check(&probe->options, options))
		end_check(probe);
	probe->options = *options;
	probe_job_set_interval(&probe->job, options->interval_ns);
}

void health_probe_set_path(struct health_probe *probe, const struct health_path *path)
{
	probe->path = *path;
}

void health_probe_resume(struct health_probe *probe, const struct health_status *status)
{
	probe->status = *status;
	if (status->unproven)
		probe_job_hasten(&probe->job);
}

const struct health_status *health_probe_status(const struct health_probe *probe)
{
	return &probe->status;
}

// SPDX-License-Identifier: BSD-2-Clause
#include "common/report/metrics.h"

#include "common/text.h"

#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <stdarg.h>
#include <string.h>

#define CLIENT_TIMEOUT_S 10
#define CLIENTS_MAX 16
#define HEADERS_MAX_BYTES 8192

struct metrics {
	struct evhttp *http;
	metrics_collect_fn *collect;
	void *context;

	struct evhttp_connection *clients[CLIENTS_MAX]; /* the oldest first */
	size_t client_count;
	struct bufferevent *newcomer; /* accepted, but not yet among the clients */
	struct event *admission;
};

static void on_close(struct evhttp_connection *connection, void *context)
{
	struct metrics *metrics = context;
	size_t kept = 0;

	for (size_t i = 0; i < metrics->client_count; i++) {
		if (metrics->clients[i] != connection)
			metrics->clients[kept++] = metrics->clients[i];
	}
	metrics->client_count = kept;
}

/*
 * libevent 2.1 neither limits connections nor announces them. It does ask us for each one's stream,
 * and then makes the connection the argument of that stream's callbacks.
 */
static void admit(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
	struct metrics *metrics = context;
	void *connection;

	if (!metrics->newcomer)
		return;
	bufferevent_getcb(metrics->newcomer, NULL, NULL, NULL, &connection);
	bufferevent_decref(TAKE(metrics->newcomer));
	if (!connection)
		return;
	if (metrics->client_count == CLIENTS_MAX) {
		struct evhttp_connection *oldest = metrics->clients[0];

		on_close(oldest, metrics);
		evhttp_connection_free(oldest);
	}
	metrics->clients[metrics->client_count++] = connection;
	evhttp_connection_set_closecb(connection, on_close, metrics);
}

static struct bufferevent *make_stream(struct event_base *base, void *context)
{
	struct metrics *metrics = context;

	admit(-1, 0, metrics);
	metrics->newcomer = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
	if (!metrics->newcomer)
		return NULL;
	/* libevent goes on reading while a reply waits to be taken. */
	bufferevent_setwatermark(metrics->newcomer, EV_READ, 0, 2UL * HEADERS_MAX_BYTES);
	bufferevent_incref(metrics->newcomer);
	event_active(metrics->admission, 0, 0);
	return metrics->newcomer;
}

static void on_scrape(struct evhttp_request *request, void *context)
{
	struct metrics *metrics = context;

	metrics->collect(metrics->context, evhttp_request_get_output_buffer(request));
	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
			  "text/plain; version=0.0.4; charset=utf-8");
	evhttp_send_reply(request, HTTP_OK, "OK", NULL);
}

static int metrics_bind(struct metrics *metrics, struct event_base *base,
			const struct endpoint *endpoint)
{
	struct sockaddr_storage address;
	socklen_t size = endpoint_to_sockaddr(endpoint, &address);

	metrics->http = evhttp_new(base);
	metrics->admission = event_new(base, -1, 0, admit, metrics);
	if (!metrics->http || !metrics->admission ||
	    evhttp_set_cb(metrics->http, "/metrics", on_scrape, metrics) < 0)
		return -ENOMEM;
	evhttp_set_bevcb(metrics->http, make_stream, metrics);
	evhttp_set_allowed_methods(metrics->http, EVHTTP_REQ_GET);
	evhttp_set_timeout(metrics->http, CLIENT_TIMEOUT_S);
	evhttp_set_max_headers_size(metrics->http, HEADERS_MAX_BYTES);
	evhttp_set_max_body_size(metrics->http, 0);

	struct evconnlistener *listener = evconnlistener_new_bind(
		base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
		-1, (struct sockaddr *)&address, size);

	if (!listener)
		return error_negative(errno);
	if (!evhttp_bind_listener(metrics->http, listener)) {
		evconnlistener_free(listener);
		return -ENOMEM;
	}
	return 0;
}

struct metrics *metrics_listen(struct event_base *base, const struct endpoint *endpoint,
			       metrics_collect_fn *collect, void *context, struct error *error)
{
	CLEANUP(metrics_free) struct metrics *metrics = calloc(1, sizeof(*metrics));
	int result = metrics ? metrics_bind(metrics, base, endpoint) : -ENOMEM;

	if (result < 0) {
		error_format_errno(error, result, "cannot serve metrics on %s",
				   endpoint_text(endpoint).text);
		return NULL;
	}
	metrics->collect = collect;
	metrics->context = context;
	return TAKE(metrics);
}

void metrics_free(struct metrics *metrics)
{
	if (!metrics)
		return;
	admit(-1, 0, metrics);
	if (metrics->http)
		evhttp_free(metrics->http);
	if (metrics->admission)
		event_free(metrics->admission);
	free(metrics);
}

void metrics_family(struct evbuffer *out, const char *name, const char *help)
{
	const char *suffix = strrchr(name, '_');
	bool counts = suffix && strcmp(suffix, "_total") == 0;

	evbuffer_add_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
			    counts ? "counter" : "gauge");
}

/* A byte that a terminal would obey, or that is not UTF-8, is spelled out, so names stay distinct.
 */
static void add_label_value(struct evbuffer *out, const char *value)
{
	for (const char *at = value ?: ""; *at;) {
		size_t plain = MIN(strcspn(at, "\\\""), text_span_printable(at));

		evbuffer_add(out, at, plain);
		at += plain;
		if (!*at)
			break;
		if (strchr("\\\"\n", *at))
			evbuffer_add_printf(out, "\\%c", *at == '\n' ? 'n' : *at);
		else
			evbuffer_add_printf(out, "\\\\x%02x", (unsigned char)*at);
		at++;
	}
}

void metrics_sample(struct evbuffer *out, const char *name, double value, ...)
{
	char separator = '{';
	va_list labels;

	evbuffer_add(out, name, strlen(name));
	va_start(labels, value);
	for (const char *label; (label = va_arg(labels, const char *)); separator = ',') {
		evbuffer_add_printf(out, "%c%s=\"", separator, label);
		add_label_value(out, va_arg(labels, const char *));
		evbuffer_add(out, "\"", 1);
	}
	va_end(labels);
	evbuffer_add_printf(out, "%s %.16g\n", separator == ',' ? "}" : "", value);
}

void metrics_build_info(struct evbuffer *out, const char *program)
{
	char name[64];

	snprintf(name, sizeof(name), "vnfkit_%s_build_info", program);
	metrics_family(out, name, "1, with the version as a label.");
	metrics_sample(out, name, 1, "version", VNFKIT_VERSION, NULL);
}

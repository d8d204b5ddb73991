// SPDX-License-Identifier: BSD-2-Clause
#include "common/daemon/metrics_server.h"

#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>

#define CLIENT_TIMEOUT_S 10
#define CLIENTS_MAX 16
#define HEADERS_MAX_BYTES 8192

struct metrics_server {
	struct evhttp *http;
	metrics_write_fn *write;
	void *context;

	struct evhttp_connection *clients[CLIENTS_MAX]; /* the oldest first */
	size_t client_count;
	struct bufferevent *newcomer; /* accepted, but not yet among the clients */
	struct event *admission;
};

static void on_close(struct evhttp_connection *connection, void *context)
{
	struct metrics_server *server = context;
	size_t kept = 0;

	for (size_t i = 0; i < server->client_count; i++) {
		if (server->clients[i] != connection)
			server->clients[kept++] = server->clients[i];
	}
	server->client_count = kept;
}

/*
 * libevent 2.1 neither limits connections nor announces them. It does ask us for each one's stream,
 * and then makes the connection the argument of that stream's callbacks.
 */
static void admit(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
	struct metrics_server *server = context;
	void *connection;

	if (!server->newcomer)
		return;
	bufferevent_getcb(server->newcomer, NULL, NULL, NULL, &connection);
	bufferevent_decref(TAKE(server->newcomer));
	if (!connection)
		return;
	if (server->client_count == CLIENTS_MAX) {
		struct evhttp_connection *oldest = server->clients[0];

		on_close(oldest, server);
		evhttp_connection_free(oldest);
	}
	server->clients[server->client_count++] = connection;
	evhttp_connection_set_closecb(connection, on_close, server);
}

static struct bufferevent *make_stream(struct event_base *base, void *context)
{
	struct metrics_server *server = context;

	admit(-1, 0, server);
	server->newcomer = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
	if (!server->newcomer)
		return NULL;
	/* libevent goes on reading while a reply waits to be taken. */
	bufferevent_setwatermark(server->newcomer, EV_READ, 0, 2UL * HEADERS_MAX_BYTES);
	bufferevent_incref(server->newcomer);
	event_active(server->admission, 0, 0);
	return server->newcomer;
}

static void on_scrape(struct evhttp_request *request, void *context)
{
	struct metrics_server *server = context;

	server->write(server->context, evhttp_request_get_output_buffer(request));
	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
			  "text/plain; version=0.0.4; charset=utf-8");
	evhttp_send_reply(request, HTTP_OK, "OK", NULL);
}

static int bind_http(struct metrics_server *server, struct event_base *base,
		     const struct endpoint *endpoint)
{
	struct sockaddr_storage address;
	socklen_t size = endpoint_to_sockaddr(endpoint, &address);

	server->http = evhttp_new(base);
	server->admission = event_new(base, -1, 0, admit, server);
	if (!server->http || !server->admission ||
	    evhttp_set_cb(server->http, "/metrics", on_scrape, server) < 0)
		return -ENOMEM;
	evhttp_set_bevcb(server->http, make_stream, server);
	evhttp_set_allowed_methods(server->http, EVHTTP_REQ_GET);
	evhttp_set_timeout(server->http, CLIENT_TIMEOUT_S);
	evhttp_set_max_headers_size(server->http, HEADERS_MAX_BYTES);
	evhttp_set_max_body_size(server->http, 0);

	struct evconnlistener *listener = evconnlistener_new_bind(
		base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
		-1, (struct sockaddr *)&address, size);

	if (!listener)
		return error_negative(errno);
	if (!evhttp_bind_listener(server->http, listener)) {
		evconnlistener_free(listener);
		return -ENOMEM;
	}
	return 0;
}

int metrics_server_listen(struct event_base *base, const struct endpoint *endpoint,
			  metrics_write_fn *write, void *context, struct metrics_server **made,
			  struct error *error)
{
	struct metrics_server *server = calloc(1, sizeof(*server));
	int result = server ? bind_http(server, base, endpoint) : -ENOMEM;

	if (result < 0) {
		metrics_server_free(server);
		return error_errno(error, result, "cannot serve metrics on %s",
				   endpoint_text(endpoint).text);
	}
	server->write = write;
	server->context = context;
	*made = server;
	return 0;
}

void metrics_server_free(struct metrics_server *server)
{
	if (!server)
		return;
	admit(-1, 0, server);
	if (server->http)
		evhttp_free(server->http);
	if (server->admission)
		event_free(server->admission);
	free(server);
}

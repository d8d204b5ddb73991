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
	struct bufferevent *clients[CLIENTS_MAX]; /* a ring of the latest, ended ones too */
	unsigned int client_count;
};

/* Tells evhttp that the connection has failed, if it still serves it. */
static void drop_client(struct bufferevent *stream)
{
	if (!stream)
		return;
	bufferevent_trigger_event(stream, BEV_EVENT_READING | BEV_EVENT_ERROR, 0);
	bufferevent_decref(stream);
}

/*
 * Anyone may connect, and libevent 2.1 sets no limit. Within the timeout, they could take every
 * descriptor, and with them lbd's health checks and the control socket.
 */
static struct bufferevent *add_client(struct event_base *base, void *context)
{
	struct metrics_server *server = context;
	struct bufferevent **client = &server->clients[server->client_count++ % CLIENTS_MAX];

	drop_client(*client);
	*client = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
	if (!*client)
		return NULL;
	/* libevent goes on reading while a reply waits to be taken. */
	bufferevent_setwatermark(*client, EV_READ, 0, 2UL * HEADERS_MAX_BYTES);
	bufferevent_incref(*client);
	return *client;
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
	if (!server->http || evhttp_set_cb(server->http, "/metrics", on_scrape, server) < 0)
		return -ENOMEM;
	evhttp_set_bevcb(server->http, add_client, server);
	evhttp_set_allowed_methods(server->http, EVHTTP_REQ_GET);
	evhttp_set_timeout(server->http, CLIENT_TIMEOUT_S);
	evhttp_set_max_headers_size(server->http, HEADERS_MAX_BYTES);
	evhttp_set_max_body_size(server->http, 0);

	struct evconnlistener *listener = evconnlistener_new_bind(
		base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
		-1, (struct sockaddr *)&address, size);

	if (!listener)
		return error_negative(errno);
	if (evhttp_bind_listener(server->http, listener))
		return 0;
	evconnlistener_free(listener);
	return -ENOMEM;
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
	for (size_t i = 0; i < CLIENTS_MAX; i++)
		drop_client(server->clients[i]);
	if (server->http)
		evhttp_free(server->http);
	free(server);
}

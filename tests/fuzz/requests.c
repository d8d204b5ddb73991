// SPDX-License-Identifier: BSD-2-Clause
/* What clients send to the control socket and to the metrics server, and text as a label. */
#include "fuzz.h"

#include "common/daemon/control.h"
#include "common/daemon/metrics_server.h"
#include "common/report/metrics.h"

#include <event2/listener.h>
#include <signal.h>
#include <sys/un.h>

static const struct sockaddr_un control_address = { AF_UNIX, "control" };
static const struct sockaddr_un metrics_address = { AF_UNIX, "metrics" };
static struct event_base *base;
static struct control *control;
static struct metrics_server *server;

typeof(evconnlistener_new_bind) __real_evconnlistener_new_bind, __wrap_evconnlistener_new_bind;

/* Moves the metrics server to a socket in the scratch folder, so that it takes no port. */
struct evconnlistener *__wrap_evconnlistener_new_bind(struct event_base *loop,
						      evconnlistener_cb on_accept, void *context,
						      unsigned int flags, int backlog,
						      const struct sockaddr *address, int size)
{
	if (address->sa_family != AF_UNIX) {
		address = (const struct sockaddr *)&metrics_address;
		size = sizeof(metrics_address);
	}
	return __real_evconnlistener_new_bind(loop, on_accept, context, flags, backlog, address,
					      size);
}

static json_t *run_echo(UNUSED void *context, const json_t *request, UNUSED struct error *error)
{
	return json_pack("[o, I]", json_text(json_get_text(request, "text")),
			 (json_int_t)json_get_uint(request, "number"));
}

static void collect(UNUSED void *context, struct evbuffer *out)
{
	evbuffer_add_printf(out, "up 1\n");
}

void fuzz_start(void)
{
	struct error error;

	signal(SIGPIPE, SIG_IGN);
	base = event_base_new();
	control = control_listen(base, control_address.sun_path, run_echo, NULL, &error);
	metrics_server_listen(base, &(struct endpoint){ .port = 1 }, collect, NULL, &server,
			      &error);
	assert(control && server);
}

/* Sends the input, and serves until the server hangs up. The reply is cut to fit. */
static void exchange(const struct sockaddr_un *address, const void *data, size_t size, char *reply,
		     size_t room)
{
	CLEANUP(close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	size_t used = 0;
	ssize_t count;

	assert(connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0);
	assert(send(fd, data, size, 0) == (ssize_t)size && shutdown(fd, SHUT_WR) == 0);
	do {
		event_base_loop(base, EVLOOP_NONBLOCK);
		count = recv(fd, reply + used, room - 1 - used, 0);
		used += MAX(count, 0);
	} while (count > 0 || (count < 0 && errno == EAGAIN));
	reply[used] = '\0';
}

static void try_control(const struct input *input)
{
	static char reply[1 << 16];

	exchange(&control_address, input->data, input->size, reply, sizeof(reply));

	json_auto_t *answer = json_loads(reply, 0, NULL);

	/* A request is a line, and each gets one answer. */
	if (memchr(input->data, '\n', input->size))
		assert(!json_object_get(answer, "result") != !json_object_get(answer, "error"));
	else
		assert(!*reply);
}

static void try_metrics(const struct input *input)
{
	static const char scrape[] = "GET /metrics HTTP/1.0\r\n\r\n";
	static char reply[1 << 16];

	exchange(&metrics_address, input->data, input->size, reply, sizeof(reply));
	exchange(&metrics_address, scrape, strlen(scrape), reply, sizeof(reply));
	assert(strstr(reply, "\nup 1\n"));
}

/* The value must end at its own quote, whatever it holds. */
static void try_label(const char *value)
{
	static const struct field fields[] = { { "name", "up", "Up.", .label = "name" }, {} };
	struct metrics metrics = { .program = "x" };
	json_auto_t *report = json_pack("{s:o}", "name", json_string_nocheck(value));
	struct evbuffer *buffer = evbuffer_new();
	FILE *out = fuzz_output_open();

	metrics_add(&metrics, fields, report);
	metrics_finish(&metrics, buffer);
	fwrite(evbuffer_pullup(buffer, -1), 1, evbuffer_get_length(buffer), out);
	evbuffer_free(buffer);

	const char *at = strchr(fuzz_output_close(out), '"') + 1;

	while (*at && *at != '"' && *at != '\n')
		at += *at == '\\' ? 2 : 1;
	assert(strcmp(at, "\"} 1\n") == 0);
}

void fuzz_one(const struct input *input)
{
	try_control(input);
	try_metrics(input);
	try_label(input->text);
}

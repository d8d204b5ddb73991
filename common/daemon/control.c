// SPDX-License-Identifier: BSD-2-Clause
#include "common/daemon/control.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <libgen.h>
#include <stdbool.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <sys/un.h>

#define REQUEST_MAX_BYTES 65536
#define CLIENTS_MAX 128

static const struct timeval patience = { .tv_sec = 60 };

struct client {
	TAILQ_ENTRY(client) link;
	struct control *control;
	struct bufferevent *stream;
};

struct control {
	struct sockaddr_un address;
	struct evconnlistener *listener;
	const struct control_command *commands;
	void *context;
	TAILQ_HEAD(, client) clients; /* the oldest first */
	unsigned int client_count;
	uid_t owner; /* not whoever the daemon becomes later */
};

static int socket_address(const char *path, struct sockaddr_un *address, struct error *error)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (strlen(path) >= sizeof(address->sun_path))
		return error_set(error, ENAMETOOLONG, "the socket path %s is longer than %zu bytes",
				 path, sizeof(address->sun_path) - 1);
	memcpy(address->sun_path, path, strlen(path));
	return 0;
}

static int socket_connect(const struct sockaddr_un *address)
{
	CLEANUP(close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
	    connect(fd, (const struct sockaddr *)address, sizeof(*address)) < 0)
		return error_negative(errno);
	return TAKE_FD(fd);
}

json_t *control_answer(const struct control_command *commands, void *context, const char *line,
		       size_t length)
{
	json_auto_t *request = json_loadb(line, length, 0, NULL);
	const char *name = json_get_text(request, "command");
	struct error error = { "out of memory" };
	json_t *result = NULL;

	while (commands->name && strcmp(commands->name, name) != 0)
		commands++;
	if (commands->name)
		result = commands->run(context, request, &error);
	else
		error_format(&error, "unknown command \"%.64s\"", name);
	return result ? json_pack("{s:o}", "result", result)
		      : json_pack("{s:o}", "error", json_text(error.text));
}

static void client_free(struct client *client)
{
	TAILQ_REMOVE(&client->control->clients, client, link);
	client->control->client_count--;
	bufferevent_free(client->stream);
	free(client);
}

static void on_replied(UNUSED struct bufferevent *stream, void *client)
{
	client_free(client);
}

static void on_trouble(UNUSED struct bufferevent *stream, UNUSED short what, void *client)
{
	client_free(client);
}

static int write_reply(const char *data, size_t size, void *stream)
{
	return bufferevent_write(stream, data, size);
}

static void on_request(struct bufferevent *stream, void *context)
{
	struct client *client = context;
	struct evbuffer *input = bufferevent_get_input(stream);
	size_t length;
	CLEANUP(free) char *line = evbuffer_readln(input, &length, EVBUFFER_EOL_LF);

	if (!line) {
		if (evbuffer_get_length(input) > REQUEST_MAX_BYTES)
			client_free(client);
		return;
	}

	json_auto_t *reply =
		control_answer(client->control->commands, client->control->context, line, length);

	bufferevent_disable(stream, EV_READ);
	bufferevent_setcb(stream, NULL, on_replied, on_trouble, client);
	if (!reply || json_dump_callback(reply, write_reply, stream, JSON_COMPACT) < 0 ||
	    write_reply("\n", 1, stream) < 0)
		client_free(client);
}

static bool peer_is_trusted(const struct control *control, int fd)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
	       (peer.uid == 0 || peer.uid == control->owner);
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t accepted,
		      UNUSED struct sockaddr *address, UNUSED int size, void *context)
{
	struct control *control = context;
	CLEANUP(close) int fd = accepted;
	CLEANUP(free) struct client *client = calloc(1, sizeof(*client));

	if (!client || !peer_is_trusted(control, fd))
		return;
	client->stream = bufferevent_socket_new(evconnlistener_get_base(listener), fd,
						BEV_OPT_CLOSE_ON_FREE);
	if (!client->stream)
		return;
	TAKE_FD(fd);
	if (control->client_count == CLIENTS_MAX)
		client_free(TAILQ_FIRST(&control->clients));
	client->control = control;
	control->client_count++;
	TAILQ_INSERT_TAIL(&control->clients, client, link);
	bufferevent_setcb(client->stream, on_request, NULL, on_trouble, client);
	bufferevent_set_timeouts(client->stream, &patience, &patience);
	bufferevent_enable(TAKE(client)->stream, EV_READ);
}

/* Makes the socket's folder, and removes a socket that a dead process left. */
static int prepare_path(const struct sockaddr_un *address, struct error *error)
{
	const char *path = address->sun_path;
	struct sockaddr_un folder = *address;
	struct stat status;

	if (mkdir(dirname(folder.sun_path), 0755) < 0 && errno != EEXIST)
		return error_errno(error, errno, "cannot make the folder of %s", path);
	if (lstat(path, &status) < 0)
		return 0;
	if (!S_ISSOCK(status.st_mode))
		return error_set(error, EEXIST, "%s exists, and is not a socket", path);

	CLEANUP(close) int fd = socket_connect(address);

	if (fd >= 0)
		return error_set(
			error, EADDRINUSE,
			"another %s is running, and answers on %s: stop it, or set \"control =\" to another path",
			program_invocation_short_name, path);
	if (fd != -ECONNREFUSED)
		return error_errno(error, fd, "cannot use %s", path);
	return unlink(path) < 0 ? error_errno(error, errno, "cannot replace %s", path) : 0;
}

struct control *control_listen(struct event_base *base, const char *path,
			       const struct control_command *commands, void *context,
			       struct error *error)
{
	CLEANUP(free) struct control *control = calloc(1, sizeof(*control));

	if (!control) {
		error_format(error, "out of memory");
		return NULL;
	}
	if (socket_address(path, &control->address, error) < 0 ||
	    prepare_path(&control->address, error) < 0)
		return NULL;
	TAILQ_INIT(&control->clients);
	control->owner = geteuid();
	control->commands = commands;
	control->context = context;

	mode_t mask = umask(0177);

	control->listener = evconnlistener_new_bind(
		base, on_accept, control, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, -1,
		(struct sockaddr *)&control->address, sizeof(control->address));
	umask(mask);
	if (!control->listener) {
		error_format_errno(error, errno, "cannot listen on %s", path);
		return NULL;
	}
	return TAKE(control);
}

void control_free(struct control *control)
{
	if (!control)
		return;
	for (struct client *client = TAILQ_FIRST(&control->clients), *next; client; client = next) {
		next = TAILQ_NEXT(client, link);
		client_free(client);
	}
	unlink(control->address.sun_path);
	evconnlistener_free(control->listener);
	free(control);
}

static int exchange(const char *path, const json_t *request, json_t **reply, struct error *error)
{
	struct sockaddr_un address;

	if (socket_address(path, &address, error) < 0)
		return -EINVAL;

	CLEANUP(close) int fd = socket_connect(&address);

	if (fd == -ENOENT || fd == -ECONNREFUSED)
		return error_set(
			error, fd,
			"%s is not running: nothing answers on %s (if its file sets \"control =\", give that file with -c)",
			program_invocation_short_name, path);
	if (fd == -EACCES)
		return error_set(error, fd, "only root may use %s", path);
	if (fd < 0)
		return error_errno(error, fd, "cannot connect to %s", path);

	CLEANUP(free) char *line = request ? json_dumps(request, JSON_COMPACT) : NULL;

	if (!line)
		return error_set(error, EINVAL, "the request is not valid UTF-8");
	if (send(fd, line, strlen(line), MSG_NOSIGNAL) < 0 || send(fd, "\n", 1, MSG_NOSIGNAL) < 0)
		return error_errno(error, errno, "cannot write to %s", path);

	CLEANUP(fclose) FILE *stream = fdopen(fd, "r");

	if (!stream)
		return error_no_memory(error);
	TAKE_FD(fd);
	*reply = json_loadf(stream, JSON_DISABLE_EOF_CHECK, NULL);
	return *reply ? 0 : error_set(error, EIO, "no answer on %s", path);
}

json_t *control_call(const char *path, json_t *request, struct error *error)
{
	json_auto_t *reply = NULL;
	int result = exchange(path, request, &reply, error);

	json_decref(request);
	if (result < 0)
		return NULL;
	if (!json_object_get(reply, "result"))
		error_format(error, "%s", json_get_text(reply, "error"));
	return json_incref(json_object_get(reply, "result"));
}

// SPDX-License-Identifier: BSD-2-Clause
#include "common/daemon/control.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <libgen.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>

#define REQUEST_MAX_BYTES 65536
#define CALLERS_MAX 128

static const struct timeval timeout = { .tv_sec = 60 };

struct caller {
	struct control *control;
	struct bufferevent *stream; /* NULL once it has ended */
};

struct control {
	struct sockaddr_un address;
	struct evconnlistener *listener;
	control_answer_fn *answer;
	void *context;
	struct caller callers[CALLERS_MAX]; /* a ring of the latest */
	unsigned int caller_count;
	uid_t owner; /* not whoever the daemon becomes later */
};

static int make_address(const char *path, struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (strlen(path) >= sizeof(address->sun_path))
		return -ENAMETOOLONG;
	memcpy(address->sun_path, path, strlen(path));
	return 0;
}

char *control_path(const char *program, const char *given, struct error *error)
{
	char *path;

	if (asprintf(&path, given ? "%s" : "/run/vnfkit/%s.sock", given ?: program) < 0)
		return error_null(error, "out of memory");
	return path;
}

int control_connect(const char *path, int flags)
{
	struct sockaddr_un address;

	if (make_address(path, &address) < 0)
		return -ENAMETOOLONG;

	CLEANUP(close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0 ||
	    connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
		return error_negative(errno);
	return TAKE_FD(fd);
}

static json_t *make_reply(const struct control *control, const char *line, size_t length)
{
	json_auto_t *request = json_loadb(line, length, 0, NULL);
	struct error error = { "out of memory" };
	json_t *result = control->answer(control->context, request, &error);

	return result ? json_pack("{s:o}", "result", result)
		      : json_pack("{s:o}", "error", json_text(error.text));
}

static void hang_up(struct caller *caller)
{
	if (caller->stream)
		bufferevent_free(TAKE(caller->stream));
}

static void on_replied(UNUSED struct bufferevent *stream, void *caller)
{
	hang_up(caller);
}

static void on_failure(UNUSED struct bufferevent *stream, UNUSED short what, void *caller)
{
	hang_up(caller);
}

static int write_reply(const char *data, size_t size, void *stream)
{
	return bufferevent_write(stream, data, size);
}

static void on_request(struct bufferevent *stream, void *context)
{
	struct caller *caller = context;
	struct evbuffer *input = bufferevent_get_input(stream);
	size_t length;
	CLEANUP(free) char *line = evbuffer_readln(input, &length, EVBUFFER_EOL_LF);

	if (!line) {
		if (evbuffer_get_length(input) > REQUEST_MAX_BYTES)
			hang_up(caller);
		return;
	}

	json_auto_t *reply = make_reply(caller->control, line, length);

	bufferevent_disable(stream, EV_READ);
	bufferevent_setcb(stream, NULL, on_replied, on_failure, caller);
	if (!reply || json_dump_callback(reply, write_reply, stream, JSON_COMPACT) < 0 ||
	    write_reply("\n", 1, stream) < 0)
		hang_up(caller);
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

	if (!peer_is_trusted(control, fd))
		return;

	struct caller *caller = &control->callers[control->caller_count++ % CALLERS_MAX];

	hang_up(caller);
	caller->control = control;
	caller->stream = bufferevent_socket_new(evconnlistener_get_base(listener), fd,
						BEV_OPT_CLOSE_ON_FREE);
	if (!caller->stream)
		return;
	TAKE_FD(fd);
	bufferevent_setcb(caller->stream, on_request, NULL, on_failure, caller);
	bufferevent_set_timeouts(caller->stream, &timeout, &timeout);
	bufferevent_enable(caller->stream, EV_READ);
}

/* Makes the socket's folder, and removes a socket that a dead process left. */
static int prepare_path(const char *path, struct sockaddr_un *address, struct error *error)
{
	struct stat status;

	if (make_address(path, address) < 0)
		return error_set(error, ENAMETOOLONG, "the socket path %s is longer than %zu bytes",
				 path, sizeof(address->sun_path) - 1);
	if (mkdir(dirname(strdupa(path)), 0755) < 0 && errno != EEXIST)
		return error_errno(error, errno, "cannot make the folder of %s", path);
	if (lstat(path, &status) < 0)
		return 0;
	if (!S_ISSOCK(status.st_mode))
		return error_set(error, EEXIST, "%s exists, and is not a socket", path);

	CLEANUP(close) int fd = control_connect(path, 0);

	if (fd >= 0)
		return error_set(
			error, EADDRINUSE,
			"another %s is running, and answers on %s: stop it, or set \"control =\" to another path",
			program_invocation_short_name, path);
	if (fd != -ECONNREFUSED)
		return error_errno(error, fd, "cannot use %s", path);
	return unlink(path) < 0 ? error_errno(error, errno, "cannot replace %s", path) : 0;
}

struct control *control_listen(struct event_base *base, const char *path, control_answer_fn *answer,
			       void *context, struct error *error)
{
	CLEANUP(free) struct control *control = error_calloc(sizeof(*control), error);

	if (!control || prepare_path(path, &control->address, error) < 0)
		return NULL;
	control->owner = geteuid();
	control->answer = answer;
	control->context = context;

	mode_t mask = umask(0177);

	control->listener = evconnlistener_new_bind(
		base, on_accept, control, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, -1,
		(struct sockaddr *)&control->address, sizeof(control->address));
	umask(mask);
	if (!control->listener)
		return error_null_errno(error, errno, "cannot listen on %s", path);
	return TAKE(control);
}

void control_free(struct control *control)
{
	if (!control)
		return;
	for (size_t i = 0; i < CALLERS_MAX; i++)
		hang_up(&control->callers[i]);
	unlink(control->address.sun_path);
	evconnlistener_free(control->listener);
	free(control);
}

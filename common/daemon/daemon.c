// SPDX-License-Identifier: BSD-2-Clause
#include "common/daemon/daemon.h"

#include "common/config/units.h"
#include "common/daemon/control.h"
#include "common/daemon/metrics_server.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#define WATCHES_MAX 16

struct watch {
	struct daemon *daemon;
	daemon_handler *handler; /* NULL for a signal, and for the lock */
	struct event *event;
};

struct exporter {
	struct metrics_server *server;
	struct endpoint endpoint;
};

struct daemon {
	const struct daemon_type *type;
	void *context;
	struct event_base *base;
	struct watch watches[WATCHES_MAX];
	size_t watch_count;

	int lock;
	struct control *control;
	char *control_path; /* as configured, even if the socket is missing */
	struct exporter exporter;
	struct exporter previous; /* until the reload that moved the metrics has succeeded */

	enum daemon_end end;
	struct error fault, failure;
	bool fault_is_new; /* set since the last reload began */
};

static void on_event(evutil_socket_t number, short what, void *context)
{
	const struct watch *watch = context;
	struct daemon *daemon = watch->daemon;

	if (watch->handler) {
		watch->handler(daemon->context);
	} else if (what & EV_READ) {
		/* Each rival leaves a connection, and a full backlog would hide who we are. */
		close(accept4(number, NULL, NULL, SOCK_CLOEXEC));
	} else if (number == SIGHUP) {
		daemon_reload(daemon, &(struct error){});
	} else {
		daemon->end = number == SIGUSR2 ? DAEMON_RESTARTING : daemon->end;
		event_base_loopbreak(daemon->base);
	}
}

static int add_watch(struct daemon *daemon, int fd, short what, const struct timeval *interval,
		     daemon_handler *handler, struct error *error)
{
	struct watch *watch = daemon->watches, *end = watch + daemon->watch_count;

	while (watch < end && !(interval && watch->handler == handler))
		watch++;
	if (watch == daemon->watches + WATCHES_MAX)
		return error_set(error, E2BIG, "too many events to wait for");
	if (watch == end) {
		*watch = (struct watch){ daemon, handler,
					 event_new(daemon->base, fd, what | EV_PERSIST, on_event,
						   watch) };
		daemon->watch_count += watch->event != NULL;
	}
	if (!watch->event || event_add(watch->event, interval) < 0)
		return error_errno(error, errno, "cannot wait for events");
	return 0;
}

int daemon_every(struct daemon *daemon, uint64_t interval_ns, daemon_handler *handler,
		 struct error *error)
{
	struct timeval interval = { interval_ns / NS_PER_S, interval_ns % NS_PER_S / 1000 };

	return add_watch(daemon, -1, 0, &interval, handler, error);
}

int daemon_on_readable(struct daemon *daemon, int fd, daemon_handler *handler, struct error *error)
{
	return add_watch(daemon, fd, EV_READ, NULL, handler, error);
}

struct event_base *daemon_base(const struct daemon *daemon)
{
	return daemon->base;
}

void daemon_set_fault(struct daemon *daemon, const struct error *fault)
{
	log_fault(&daemon->fault, fault);
	daemon->fault_is_new = *daemon->fault.text;
}

const char *daemon_fault(const struct daemon *daemon)
{
	return daemon->fault.text;
}

void daemon_fail(struct daemon *daemon, const char *reason)
{
	error_format(&daemon->failure, "%s", reason);
	event_base_loopbreak(daemon->base);
}

static json_t *take_status(const struct daemon *daemon)
{
	json_t *status = json_pack("{s:s, s:o}", "version", VNFKIT_VERSION, "fault",
				   json_text(*daemon->fault.text ? daemon->fault.text : NULL));

	if (json_object_update_new(status, daemon->type->status(daemon->context)) < 0)
		json_decref(TAKE(status));
	return status;
}

static void write_metrics(void *context, struct evbuffer *out)
{
	static const struct field version[] = {
		{ "version", "build_info", "1, with the version as a label.", .label = "version" },
		{},
	};
	const struct daemon *daemon = context;
	struct metrics metrics = { .program = daemon->type->name };

	if (daemon->type->collect)
		daemon->type->collect(daemon->context, &metrics);

	json_auto_t *status = take_status(daemon);

	metrics_add(&metrics, version, status);
	metrics_add(&metrics, daemon->type->fields, status);
	metrics_finish(&metrics, out);
}

static json_t *answer(void *context, const json_t *request, struct error *error)
{
	struct daemon *daemon = context;
	const char *name = json_get_text(request, "command");

	if (strcmp(name, "status") == 0)
		return take_status(daemon);
	if (strcmp(name, "reload") == 0)
		return daemon_reload(daemon, error) < 0 ? NULL : json_true();
	for (const struct daemon_command *command = daemon->type->commands;
	     command && command->name; command++) {
		if (strcmp(command->name, name) == 0)
			return command->run(daemon->context, request, error);
	}
	return error_null(error, "unknown command \"%.64s\"", name);
}

static int open_exporter(struct daemon *daemon, struct error *error)
{
	struct exporter *exporter = &daemon->exporter;

	if (exporter->server || !exporter->endpoint.port)
		return 0;
	return metrics_server_listen(daemon->base, &exporter->endpoint, write_metrics, daemon,
				     &exporter->server, error);
}

/* The old socket stays if it can: a daemon that has dropped its privileges might not regain it. */
static int move_exporter(struct daemon *daemon, const struct endpoint *to, struct error *error)
{
	if (endpoint_equal(to, &daemon->exporter.endpoint))
		return open_exporter(daemon, error);
	daemon->previous = daemon->exporter;
	daemon->exporter = (struct exporter){ .endpoint = *to };

	int result = open_exporter(daemon, error);

	if (result != -EADDRINUSE || to->port != daemon->previous.endpoint.port)
		return result;
	metrics_server_free(TAKE(daemon->previous.server));
	return open_exporter(daemon, error);
}

static int open_control(struct daemon *daemon, const struct daemon_sockets *sockets,
			struct error *error)
{
	if (sockets->exclusive && ((daemon->lock = daemon_lock(daemon->type->name, error)) < 0 ||
				   daemon_on_readable(daemon, daemon->lock, NULL, error) < 0))
		return -EBUSY;
	daemon->control = control_listen(daemon->base, daemon->control_path, answer, daemon, error);
	if (!daemon->control && !sockets->control_optional)
		return -EIO;
	if (!daemon->control)
		log_warning("going on without a control socket: %s", error->text);
	return 0;
}

int daemon_listen(struct daemon *daemon, const struct daemon_sockets *sockets, struct error *error)
{
	CLEANUP(free) char *path = control_path(daemon->type->name, sockets->control, error);

	if (!path)
		return -ENOMEM;
	if (!daemon->control_path) {
		daemon->control_path = TAKE(path);
		if (open_control(daemon, sockets, error) < 0)
			return -EIO;
	} else if (strcmp(path, daemon->control_path) != 0) {
		return daemon_needs_restart("control", error);
	}
	return move_exporter(daemon, &sockets->metrics, error);
}

const char *daemon_control_path(const struct daemon *daemon)
{
	return daemon->control ? daemon->control_path : NULL;
}

int daemon_needs_restart(const char *key, struct error *error)
{
	return error_set(error, EINVAL, "changing \"%s\" takes a restart", key);
}

int daemon_reload(struct daemon *daemon, struct error *error)
{
	struct endpoint before = daemon->exporter.endpoint;
	struct error lost;
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%ld", now.tv_sec * 1000000 + now.tv_nsec / 1000);
	daemon->fault_is_new = false;

	int result = daemon->type->reload(daemon->context, error);

	if (result < 0 && !endpoint_equal(&before, &daemon->exporter.endpoint)) {
		metrics_server_free(daemon->exporter.server);
		daemon->exporter = (struct exporter){ TAKE(daemon->previous.server), before };
		if (open_exporter(daemon, &lost) < 0)
			log_failure(&lost);
	}
	metrics_server_free(TAKE(daemon->previous.server));
	if (result < 0)
		log_error("%s; the old configuration stays in force", error->text);
	else
		log_info("reloaded");
	sd_notify(0, "READY=1");
	if (result == 0 && daemon->fault_is_new)
		return error_set(error, EIO, "reloaded, but %s", daemon->fault.text);
	return result;
}

static void feed_watchdog(UNUSED void *context)
{
	sd_notify(0, "WATCHDOG=1");
}

static int prepare(struct daemon *daemon, struct error *error)
{
	static const int signals[] = { SIGTERM, SIGINT, SIGHUP, SIGUSR2 };
	uint64_t watchdog_us;
	struct rlimit files;

	signal(SIGPIPE, SIG_IGN);
	log_never_stall();
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	daemon->base = event_base_new();
	if (!daemon->base)
		return error_errno(error, errno, "cannot make the event loop");
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		if (add_watch(daemon, signals[i], EV_SIGNAL, NULL, NULL, error) < 0)
			return -EIO;
	}
	if (sd_watchdog_enabled(0, &watchdog_us) > 0)
		return daemon_every(daemon, watchdog_us * 1000 / 3, feed_watchdog, error);
	return 0;
}

static void serve(struct daemon *daemon)
{
	log_info("ready");
	sd_notify(0, "READY=1");
	daemon->end = DAEMON_STOPPED;
	if (event_base_dispatch(daemon->base) < 0)
		error_format_errno(&daemon->failure, errno, "the event loop failed");
	sd_notify(0, "STOPPING=1");
}

int daemon_run(const struct daemon_type *type, void *context)
{
	struct daemon daemon = { .type = type, .context = context, .lock = -1 };
	int status = EXIT_SUCCESS;
	struct error error;

	if (prepare(&daemon, &error) < 0 || type->start(context, &daemon, &error) < 0)
		daemon.failure = error;
	else
		serve(&daemon);
	if (*daemon.failure.text)
		status = log_failure(&daemon.failure);
	if (type->stop(context, daemon.end, &error) < 0)
		status = log_failure(&error);

	for (size_t i = 0; i < daemon.watch_count; i++)
		event_free(daemon.watches[i].event);
	metrics_server_free(daemon.exporter.server);
	control_free(daemon.control);
	free(daemon.control_path);
	if (daemon.base)
		event_base_free(daemon.base);
	close_cleanup(&daemon.lock);
	return status;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What every daemon does alike: the event loop, signals, reloads, the control socket, metrics, and
 * what systemd is told. One for a process, and only for its main thread.
 */
#pragma once

#include "common/log.h"
#include "common/net/address.h"
#include "common/report/metrics.h"

#include <event2/event.h>

struct daemon;

enum daemon_end {
	DAEMON_NOT_STARTED, /* `start` failed */
	DAEMON_STOPPED,	    /* by SIGTERM, SIGINT or daemon_fail(): undo the work */
	DAEMON_RESTARTING,  /* by SIGUSR2: leave the work in force, for the next process */
};

struct daemon_command {
	const char *name;
	/* Returns a new reference to the result, or NULL with the error set. */
	json_t *(*run)(void *context, const json_t *request, struct error *error);
};

/* Each function is given the context of daemon_run(). */
struct daemon_type {
	const char *name;
	/* Signals wait until it has returned. */
	int (*start)(void *context, struct daemon *daemon, struct error *error);
	/* On failure it leaves the old configuration in force. */
	int (*reload)(void *context, struct error *error);
	/* Also follows a start that failed. */
	int (*stop)(void *context, enum daemon_end end, struct error *error);

	/* The answer to "status", which gains "version" and "fault". NULL without memory. */
	json_t *(*status)(void *context);
	const struct field *fields; /* of that answer, for the metrics */
	/* Optional: adds metrics that the status lacks, before the status is taken. */
	void (*collect)(void *context, struct metrics *metrics);
	/* Optional: those besides "status" and "reload", and then an empty one. */
	const struct daemon_command *commands;
};

/* Starts, logs "ready", serves and stops. Logs any failure, and returns the exit status. */
int daemon_run(const struct daemon_type *type, void *context);

struct daemon_sockets {
	const char *control;	 /* NULL for the default path */
	bool control_optional;	 /* it may run without, if it cannot have the path */
	bool exclusive;		 /* there is one such daemon in a network namespace */
	struct endpoint metrics; /* off if its port is 0 */
};

/*
 * `start` calls this before it changes the host, and `reload` before it commits. A reload moves the
 * metrics, unless it then fails. It cannot move the control socket.
 */
int daemon_listen(struct daemon *daemon, const struct daemon_sockets *sockets, struct error *error);
/* Its path, or NULL if there is none. */
const char *daemon_control_path(const struct daemon *daemon);

/* What `exclusive` does, for a command that must not run beside the daemon. Returns a descriptor.
 */
int daemon_lock(const char *program, struct error *error);

typedef void daemon_handler(void *context);

/* A second call for the same handler changes its interval. */
int daemon_every(struct daemon *daemon, uint64_t interval_ns, daemon_handler *handler,
		 struct error *error);
int daemon_on_readable(struct daemon *daemon, int fd, daemon_handler *handler, struct error *error);
struct event_base *daemon_base(const struct daemon *daemon);

/* Does what SIGHUP does, logging included. Also fails if the reload has set a fault. */
int daemon_reload(struct daemon *daemon, struct error *error);
/* The error of a reload that meets a key which it cannot apply. */
int daemon_needs_restart(const char *key, struct error *error);

/* Says what keeps the daemon from its work; NULL or empty if nothing does. Logs each change. */
void daemon_set_fault(struct daemon *daemon, const struct error *fault);
/* That text, or "". */
const char *daemon_fault(const struct daemon *daemon);
/* Stops the daemon, which then exits with this error. */
void daemon_fail(struct daemon *daemon, const char *reason);

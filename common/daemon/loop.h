/* SPDX-License-Identifier: BSD-2-Clause */
/* A daemon's event loop: libevent, the signals, and what systemd is told. One for a process. */
#pragma once

#include "common/error.h"

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

struct loop;

/* Called on SIGHUP. On failure it leaves the old configuration in force. */
typedef int loop_reload_fn(void *context, struct error *error);

/*
 * From here on the signals named below wait for loop_run(), so make the loop before changing
 * the host. SIGPIPE is ignored, the log cannot stall, and the limit on descriptors is raised.
 * `reload` may be NULL.
 */
struct loop *loop_new(loop_reload_fn *reload, void *context, struct error *error);
void loop_free(struct loop *loop);
DEFINE_CLEANUP(struct loop *, loop_free)

struct event_base *loop_base(const struct loop *loop);

/* Calls `tick` at every interval, for as long as the loop lives. */
int loop_every(struct loop *loop, uint64_t interval_ns, void (*tick)(void *context), void *context,
	       struct error *error);

/* Does what SIGHUP does, logging included, and returns the outcome. */
int loop_reload(struct loop *loop, struct error *error);

/* Logs "ready", tells systemd, and serves until SIGTERM, SIGINT, SIGUSR2 or loop_stop(). */
int loop_run(struct loop *loop, struct error *error);
void loop_stop(struct loop *loop);

/* Whether SIGUSR2 ended the loop: a successor will take over what is left in the kernel. */
bool loop_is_restarting(const struct loop *loop);

struct timeval loop_timeval(uint64_t ns);

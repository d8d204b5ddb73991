// SPDX-License-Identifier: BSD-2-Clause
#include "common/daemon/loop.h"

#include "common/log.h"
#include "common/config/units.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

static const int handled_signals[] = { SIGTERM, SIGINT, SIGHUP, SIGUSR2 };

struct timer {
	struct timer *next;
	struct event *event;
	void (*tick)(void *context);
	void *context;
};

struct loop {
	struct event_base *base;
	struct event *signals[ARRAY_SIZE(handled_signals)];
	struct timer *timers;
	loop_reload_fn *reload;
	void *context;
	bool restarting;
};

static void on_signal(evutil_socket_t number, UNUSED short what, void *context)
{
	struct loop *loop = context;
	struct error error;

	loop->restarting |= number == SIGUSR2;
	if (number == SIGHUP)
		loop_reload(loop, &error);
	else
		loop_stop(loop);
}

static void feed_watchdog(UNUSED void *context)
{
	sd_notify(0, "WATCHDOG=1");
}

static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

static int loop_init(struct loop *loop, struct error *error)
{
	uint64_t watchdog_us;

	signal(SIGPIPE, SIG_IGN);
	log_never_stall();
	raise_descriptor_limit();
	loop->base = event_base_new();
	if (!loop->base)
		return error_errno(error, errno, "cannot make the event loop");
	for (size_t i = 0; i < ARRAY_SIZE(handled_signals); i++) {
		loop->signals[i] = evsignal_new(loop->base, handled_signals[i], on_signal, loop);
		if (!loop->signals[i] || event_add(loop->signals[i], NULL) < 0)
			return error_errno(error, errno, "cannot handle signals");
	}
	if (sd_watchdog_enabled(0, &watchdog_us) > 0)
		return loop_every(loop, watchdog_us * 1000 / 3, feed_watchdog, NULL, error);
	return 0;
}

struct loop *loop_new(loop_reload_fn *reload, void *context, struct error *error)
{
	CLEANUP(loop_free) struct loop *loop = calloc(1, sizeof(*loop));

	if (!loop) {
		error_format(error, "out of memory");
		return NULL;
	}
	loop->reload = reload;
	loop->context = context;
	return loop_init(loop, error) < 0 ? NULL : TAKE(loop);
}

void loop_free(struct loop *loop)
{
	if (!loop)
		return;
	while (loop->timers) {
		struct timer *timer = loop->timers;

		loop->timers = timer->next;
		if (timer->event)
			event_free(timer->event);
		free(timer);
	}
	for (size_t i = 0; i < ARRAY_SIZE(loop->signals); i++) {
		if (loop->signals[i])
			event_free(loop->signals[i]);
	}
	if (loop->base)
		event_base_free(loop->base);
	free(loop);
}

struct event_base *loop_base(const struct loop *loop)
{
	return loop->base;
}

struct timeval loop_timeval(uint64_t ns)
{
	return (struct timeval){ .tv_sec = ns / NS_PER_S, .tv_usec = ns % NS_PER_S / 1000 };
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
	struct timer *timer = context;

	timer->tick(timer->context);
}

int loop_every(struct loop *loop, uint64_t interval_ns, void (*tick)(void *context), void *context,
	       struct error *error)
{
	struct timeval interval = loop_timeval(interval_ns);
	struct timer *timer = malloc(sizeof(*timer));

	if (!timer)
		return error_no_memory(error);
	*timer = (struct timer){ .next = loop->timers, .tick = tick, .context = context };
	loop->timers = timer;
	timer->event = event_new(loop->base, -1, EV_PERSIST, on_timer, timer);
	if (!timer->event || event_add(timer->event, &interval) < 0)
		return error_no_memory(error);
	return 0;
}

int loop_reload(struct loop *loop, struct error *error)
{
	if (!loop->reload) {
		log_info("nothing to reload");
		return 0;
	}
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%ld", now.tv_sec * 1000000 + now.tv_nsec / 1000);

	int result = loop->reload(loop->context, error);

	if (result < 0)
		log_error("%s; the old configuration stays in force", error->text);
	else
		log_info("reloaded");
	sd_notify(0, "READY=1");
	return result;
}

int loop_run(struct loop *loop, struct error *error)
{
	log_info("ready");
	sd_notify(0, "READY=1");

	int result = event_base_dispatch(loop->base);

	sd_notify(0, "STOPPING=1");
	return result < 0 ? error_errno(error, errno, "the event loop failed") : 0;
}

void loop_stop(struct loop *loop)
{
	event_base_loopbreak(loop->base);
}

bool loop_is_restarting(const struct loop *loop)
{
	return loop->restarting;
}

// SPDX-License-Identifier: BSD-2-Clause
#include "daemon.h"

#include <linux/netlink.h>
#include <string.h>
#include <sys/stat.h>

#include "act/apply.h"
#include "config/libreqos.h"
#include "report/report.h"
#include "common/daemon/daemon.h"
#include "common/net/route.h"
#include "common/text.h"

#define TICK_NS (200 * NS_PER_MS)
#define RETRY_NS (5 * NS_PER_S)
/* The kernel announces no change at tcx. Another program there may insist on the front too. */
#define PLACE_NS (3 * NS_PER_S)
/* On a router whose routes never rest, spend at most this share of the time on following them. */
#define REST_PER_RUN 4

/* What tells one version of a file from the next, through any symbolic links. */
struct version {
	uint64_t device, inode, size, seconds, nanoseconds;
};

struct stamp {
	struct version file, network; /* the second is of the network.json beside a CSV file */
};

struct watcher {
	struct daemon *daemon;
	const char *path, *config_path;
	const struct shape_flags *flags;
	bool force; /* for what is there at the start, not for what someone sets up later */
	struct peers peers;
	struct config config;
	struct netlink *monitor;
	FILE *log; /* logs each line that is written to it */

	struct stamp seen;   /* at the last tick */
	struct stamp loaded; /* at the last attempt to load */
	bool network_changed, moved;
	uint64_t resume_ns;

	struct error bad_file;	 /* why the last attempt to load failed, or empty */
	struct error unreadable; /* why the last scrape lacked the counters, or empty */
	struct diagnostics said; /* by the last run */
};

static struct version version_of(const char *path)
{
	struct stat file;

	if (stat(path, &file))
		return (struct version){ 0 };
	return (struct version){ file.st_dev, file.st_ino, file.st_size, file.st_ctim.tv_sec,
				 file.st_ctim.tv_nsec };
}

static struct stamp stamp_of(const char *path)
{
	char network[PATH_MAX] = "";

	if (libreqos_is_list(path))
		libreqos_network_path(path, network);
	return (struct stamp){ version_of(path), version_of(network) };
}

static bool stamps_equal(const struct stamp *a, const struct stamp *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

static ssize_t log_line(UNUSED void *cookie, const char *line, size_t size)
{
	log_info("%.*s", (int)size - 1, line);
	return (ssize_t)size;
}

/* The caller holds the lock. */
static int enforce(struct watcher *watcher, struct error *error)
{
	struct diagnostics diagnostics = {};
	CLEANUP(state_free) struct state *state = state_observe(STATE_DETAIL, error);

	watcher->moved = state && state->misplaced;
	if (!state || apply_peers(state, &watcher->peers, &watcher->config, watcher->log,
				  &diagnostics, error) < 0)
		return -EIO;
	diagnostics_log(&diagnostics, &watcher->said);
	watcher->said = diagnostics;
	return 0;
}

static int listen_as_configured(struct daemon *daemon, const struct config *config,
				struct error *error)
{
	/* Watchers in other network namespaces may share /run, and so the default socket. */
	const char *control = *config->control ? config->control : NULL;
	struct daemon_sockets sockets = { control, .control_optional = !control, .exclusive = true,
					  .metrics = config->metrics };

	return daemon_listen(daemon, &sockets, error);
}

/* The caller holds the lock, or a run could undo what `tcshape set` has just done. */
static int take_up_files(struct watcher *watcher, struct error *error)
{
	struct config config = { .uplink = UPLINK_WITHHOLD, .device_may_wait = true };
	struct diagnostics diagnostics = {};
	struct peers peers = {};

	watcher->loaded = stamp_of(watcher->path);
	if (config_load(watcher->config_path, &config, error) ||
	    peers_load(watcher->path, &peers, &diagnostics, error) ||
	    listen_as_configured(watcher->daemon, &config, error)) {
		watcher->bad_file = *error;
		peers_free(&peers);
		return -EINVAL;
	}
	diagnostics_log(&diagnostics, NULL);
	config_take_flags(&config, watcher->flags);
	watcher->bad_file = (struct error){};
	peers_free(&watcher->peers);
	watcher->peers = peers;
	watcher->config = config;
	return 0;
}

/* Reports the outcome of a run, and says when the next may begin. */
static void end_run(struct watcher *watcher, uint64_t start_ns, int status, struct error *error)
{
	uint64_t end_ns = units_now_ns();

	watcher->network_changed = status != 0;
	watcher->resume_ns = end_ns + (status ? RETRY_NS : REST_PER_RUN * (end_ns - start_ns));
	if (watcher->moved)
		watcher->resume_ns += PLACE_NS;
	if (status)
		text_append(error->text, sizeof(error->text), "; will keep trying");
	daemon_set_fault(watcher->daemon, status ? error : NULL);
}

/* Takes up both files if they are good. If the kernel then refuses, later runs try again. */
static int reload(void *context, struct error *error)
{
	struct watcher *watcher = context;
	uint64_t start_ns = units_now_ns();

	watcher->loaded = stamp_of(watcher->path);

	CLEANUP(close) int lock = state_lock(error);

	if (lock < 0)
		watcher->bad_file = *error;
	if (lock < 0 || take_up_files(watcher, error))
		return -EINVAL;
	end_run(watcher, start_ns, enforce(watcher, error), error);
	return 0;
}

static void follow_network(struct watcher *watcher)
{
	uint64_t start_ns = units_now_ns();
	struct error error;
	CLEANUP(close) int lock = state_lock(&error);
	struct stamp now = stamp_of(watcher->path);

	/* If `tcshape set` came first, the next tick reloads. */
	if (stamps_equal(&now, &watcher->loaded))
		end_run(watcher, start_ns, lock < 0 ? lock : enforce(watcher, &error), &error);
}

static void tick(void *context)
{
	struct watcher *watcher = context;
	struct stamp now = stamp_of(watcher->path);
	/* A file that is written in place is left until it has stood still for a tick. */
	bool settled = stamps_equal(&now, &watcher->seen);
	bool due = watcher->network_changed && units_now_ns() >= watcher->resume_ns;

	watcher->seen = now;
	if (!stamps_equal(&now, &watcher->loaded) && (settled || due))
		daemon_reload(watcher->daemon, &(struct error){});
	if (due && watcher->network_changed)
		follow_network(watcher);
}

static void check_places(void *context)
{
	struct watcher *watcher = context;
	CLEANUP(state_free) struct state *state = state_observe(STATE_OUTLINE, &(struct error){});

	watcher->network_changed |= state && state->misplaced;
}

static void on_network_change(void *context)
{
	struct watcher *watcher = context;

	netlink_drain(watcher->monitor);
	watcher->network_changed = true;
}

static void collect(void *context, struct metrics *metrics)
{
	struct watcher *watcher = context;
	struct error error;
	CLEAR(stats_free) struct stats stats = {};
	int status = stats_read(&stats, NULL, 0, &error);

	log_fault(&watcher->unreadable, status ? &error : NULL);
	if (!status)
		show_metrics(&stats, metrics);
}

static json_t *status(void *context)
{
	const struct watcher *watcher = context;
	const char *fault =
		*watcher->bad_file.text ? watcher->bad_file.text : watcher->unreadable.text;
	json_t *report = json_pack("{s:o, s:I}", "file", json_text(watcher->path), "peers",
				   (json_int_t)watcher->peers.count);

	if (*fault)
		json_object_set_new(report, "fault", json_text(fault));
	return report;
}

static int start(void *context, struct daemon *daemon, struct error *error)
{
	struct watcher *watcher = context;
	CLEANUP(close) int lock = state_lock(error);

	watcher->daemon = daemon;
	watcher->monitor = lock < 0 ? NULL : route_monitor(error);
	if (!watcher->monitor)
		return -EIO;
	/* Someone may remove a filter or a qdisc of ours. */
	if (netlink_join(watcher->monitor, RTNLGRP_TC))
		return error_set(error, EIO, "cannot listen for changes to the network");
	if (daemon_on_readable(daemon, netlink_fd(watcher->monitor), on_network_change, error) ||
	    daemon_every(daemon, TICK_NS, tick, error) ||
	    daemon_every(daemon, PLACE_NS, check_places, error) || take_up_files(watcher, error))
		return -EIO;
	watcher->config.force = watcher->force;

	int result = enforce(watcher, error);

	watcher->config.force = false;
	return result;
}

static int stop(void *context, enum daemon_end end, struct error *error)
{
	struct watcher *watcher = context;

	netlink_close(watcher->monitor);
	peers_free(&watcher->peers);
	if (end != DAEMON_STOPPED || watcher->config.on_exit == EXIT_KEEP)
		return 0;
	return apply_reset(NULL, watcher->log, error) < 0 ? -EIO : 0;
}

int watch_run(const char *path, const char *config_path, const struct shape_flags *flags,
	      bool force)
{
	static const struct field fields[] = {
		{ "fault", "fault", "1 while the file is bad, or its limits are not in force.",
		  .presence = true },
		{},
	};
	static const struct daemon_type tcshape = {
		"tcshape", start, reload, stop, status, fields, .collect = collect
	};
	CLEANUP(fclose)
	FILE *log = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = log_line });
	struct watcher watcher = {
		.path = path, .config_path = config_path, .flags = flags, .force = force, .log = log
	};

	if (!log)
		return log_failure(&(struct error){ "out of memory" });
	setlinebuf(log);
	return daemon_run(&tcshape, &watcher);
}

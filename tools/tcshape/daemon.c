// SPDX-License-Identifier: BSD-2-Clause
#include "daemon.h"

#include <linux/netlink.h>
#include <string.h>
#include <sys/stat.h>

#include "act/apply.h"
#include "report/show.h"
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
struct stamp {
	uint64_t device, inode, size, seconds, nanoseconds;
};

/* What the limits follow. */
struct source {
	struct peers peers;
	struct config config;
};

struct watcher {
	struct daemon *daemon;
	const char *path;
	const char *config_path;
	const struct shape_flags *flags;
	bool force; /* for what is there at the start, not for what someone sets up later */
	struct source source;
	struct netlink *monitor;

	struct stamp seen;   /* at the last tick */
	struct stamp loaded; /* at the last attempt to load */
	bool network_changed, moved;
	uint64_t resume_ns;

	struct error bad_file;	 /* why the last attempt to load failed, or empty */
	struct error unreadable; /* why the last scrape lacked the counters, or empty */
	struct diagnostics diagnostics, said;
};

static struct stamp stamp_of(const char *path)
{
	struct stat file;

	if (stat(path, &file))
		return (struct stamp){ 0 };
	return (struct stamp){ file.st_dev, file.st_ino, file.st_size, file.st_ctim.tv_sec,
			       file.st_ctim.tv_nsec };
}

static bool stamps_equal(const struct stamp *a, const struct stamp *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

static void log_lines(char *text)
{
	for (char *line; (line = strsep(&text, "\n")) && *line;)
		log_info("%s", line);
}

static bool has_misplaced_filter(const struct state *state)
{
	for (size_t i = 0; state && i < state->count; i++)
		if (state->devices[i].filters.misplaced)
			return true;
	return false;
}

/* The caller holds the lock. */
static int enforce(struct watcher *watcher, struct error *error)
{
	const struct source *source = &watcher->source;
	CLEANUP(free) char *report = NULL;
	size_t size;
	CLEANUP(fclose) FILE *out = open_memstream(&report, &size);
	CLEANUP(state_free) struct state *state = state_observe(STATE_DETAIL, error);

	if (!state)
		return -EIO;
	if (!out)
		return error_no_memory(error);
	watcher->moved = has_misplaced_filter(state);
	memset(&watcher->diagnostics, 0, sizeof(watcher->diagnostics));

	int status = apply_peers(state, &source->peers, &source->config, out, &watcher->diagnostics,
				 error);

	if (status < 0)
		return status;
	diagnostics_log(&watcher->diagnostics, &watcher->said);
	watcher->said = watcher->diagnostics;
	if (fflush(out) == 0)
		log_lines(report);
	return 0;
}

static int read_source(struct watcher *watcher, struct source *source, struct error *error)
{
	watcher->loaded = stamp_of(watcher->path);
	memset(&watcher->diagnostics, 0, sizeof(watcher->diagnostics));
	if (config_load(watcher->config_path, &source->config, error) ||
	    peers_load(watcher->path, &source->peers, &watcher->diagnostics, error))
		return -EINVAL;
	diagnostics_log(&watcher->diagnostics, NULL);
	config_take_flags(&source->config, watcher->flags);
	source->config.uplink = UPLINK_WITHHOLD;
	source->config.device_may_wait = true;

	/* Watchers in other network namespaces may share /run, and so the default socket. */
	const char *control = *source->config.control ? source->config.control : NULL;
	struct daemon_sockets sockets = { control, .control_optional = !control, .exclusive = true,
					  .metrics = source->config.metrics };

	return daemon_listen(watcher->daemon, &sockets, error);
}

/* The caller holds the lock, or a run could undo what `tcshape set` has just done. */
static int take_up_files(struct watcher *watcher, struct error *error)
{
	struct source source = { 0 };

	if (read_source(watcher, &source, error)) {
		watcher->bad_file = *error;
		peers_free(&source.peers);
		return -EINVAL;
	}
	watcher->bad_file = (struct error){};
	peers_free(&watcher->source.peers);
	watcher->source = source;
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

	watcher->network_changed |= has_misplaced_filter(state);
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
	CLEANUP(stats_free) struct stats *stats = stats_read(NULL, 0, &error);

	log_fault(&watcher->unreadable, stats ? NULL : &error);
	if (stats)
		show_metrics(stats, metrics);
}

static json_t *status(void *context)
{
	const struct watcher *watcher = context;
	const char *fault =
		*watcher->bad_file.text ? watcher->bad_file.text : watcher->unreadable.text;
	json_t *report = json_pack("{s:o, s:I}", "file", json_text(watcher->path), "peers",
				   (json_int_t)watcher->source.peers.count);

	if (*fault)
		json_object_set_new(report, "fault", json_text(fault));
	return report;
}

static int remove_limits(struct error *error)
{
	CLEANUP(free) char *report = NULL;
	size_t size;
	CLEANUP(fclose) FILE *out = open_memstream(&report, &size);
	CLEANUP(close) int lock = out ? state_lock(error) : error_no_memory(error);
	int status = lock < 0 ? lock : apply_reset(NULL, out, error);

	if (out && fflush(out) == 0)
		log_lines(report);
	return MIN(status, 0);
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
	watcher->source.config.force = watcher->force;

	int result = enforce(watcher, error);

	watcher->source.config.force = false;
	return result;
}

static int stop(void *context, enum daemon_end end, struct error *error)
{
	struct watcher *watcher = context;

	netlink_close(watcher->monitor);
	peers_free(&watcher->source.peers);
	if (end != DAEMON_STOPPED || watcher->source.config.on_exit == EXIT_KEEP)
		return 0;
	return remove_limits(error);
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
	struct watcher watcher = {
		.path = path, .config_path = config_path, .flags = flags, .force = force
	};

	return daemon_run(&tcshape, &watcher);
}

// SPDX-License-Identifier: BSD-2-Clause
#include "daemon.h"

#include <linux/netlink.h>
#include <string.h>
#include <sys/stat.h>

#include "act/apply.h"
#include "report/show.h"
#include "common/daemon/loop.h"
#include "common/report/metrics.h"
#include "common/net/route.h"

#define TICK_NS (200 * NS_PER_MS)
#define RETRY_NS (5 * NS_PER_S)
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
	const char *path;
	const char *config_path;
	const struct shape_flags *flags;
	struct source source;
	struct nl_sock *monitor;

	struct stamp seen;   /* at the last tick */
	struct stamp loaded; /* at the last attempt to load */
	bool network_changed;
	uint64_t resume_ns;

	bool file_is_bad;
	struct error failure; /* why the last run failed; empty if it did not */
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

/* The caller holds the lock. */
static int enforce(struct watcher *watcher, const struct source *source, struct error *error)
{
	CLEANUP(free) char *report = NULL;
	size_t size;
	CLEANUP(fclose) FILE *out = open_memstream(&report, &size);
	CLEANUP(state_free) struct state *state = state_observe(STATE_DETAIL, error);

	if (!state)
		return -EIO;
	if (!out)
		return error_no_memory(error);
	memset(&watcher->diagnostics, 0, sizeof(watcher->diagnostics));

	int status = apply_peers(state, &source->peers, &source->config, out, &watcher->diagnostics,
				 error);

	if (status < 0)
		return status;
	diagnostics_log(&watcher->diagnostics, &watcher->said);
	watcher->said = watcher->diagnostics;
	watcher->failure.text[0] = '\0';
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
	return 0;
}

/* Takes up both files if they are good. If the kernel then refuses, later runs try again. */
static int take_up_files(struct watcher *watcher, struct error *error)
{
	struct source source = { 0 };

	watcher->file_is_bad = read_source(watcher, &source, error) != 0;
	if (watcher->file_is_bad) {
		peers_free(&source.peers);
		return -EINVAL;
	}
	peers_free(&watcher->source.peers);
	watcher->source = source;
	return 0;
}

/* The file is read under the lock, or a run could undo what `tcshape set` has just done. */
static int run_once(struct watcher *watcher, struct error *error)
{
	CLEANUP(close) int lock = state_lock(error);

	if (lock < 0)
		return lock;

	struct stamp now = stamp_of(watcher->path);

	if (!stamps_equal(&now, &watcher->loaded) && take_up_files(watcher, error))
		log_error("%s; keeping the present limits", error->text);
	return enforce(watcher, &watcher->source, error);
}

static void tick(void *context)
{
	struct watcher *watcher = context;
	struct stamp now = stamp_of(watcher->path);
	bool settled = stamps_equal(&now, &watcher->seen);
	uint64_t start_ns = units_now_ns();
	struct error error;

	/* A file that is written in place is left until it has stood still for a tick. */
	watcher->seen = now;
	if (!(settled && !stamps_equal(&now, &watcher->loaded)) &&
	    !(watcher->network_changed && start_ns >= watcher->resume_ns))
		return;

	int status = run_once(watcher, &error);
	uint64_t end_ns = units_now_ns();

	watcher->network_changed = status != 0;
	watcher->resume_ns = end_ns + (status ? RETRY_NS : REST_PER_RUN * (end_ns - start_ns));
	if (status && strcmp(error.text, watcher->failure.text) != 0) {
		log_error("%s; will keep trying", error.text);
		watcher->failure = error;
	}
}

static int load_and_enforce(struct watcher *watcher, bool force, struct error *error)
{
	CLEANUP(close) int lock = state_lock(error);

	if (lock < 0 || take_up_files(watcher, error))
		return -EINVAL;

	/* --force is for what is there at the start, not for what someone sets up later. */
	struct source source = watcher->source;

	source.config.force = force;
	watcher->network_changed = true;
	return enforce(watcher, &source, error);
}

static int reload(void *context, struct error *error)
{
	return load_and_enforce(context, false, error);
}

static void on_network_change(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct watcher *watcher = context;

	route_monitor_drain(watcher->monitor);
	watcher->network_changed = true;
}

static void collect_metrics(void *context, struct evbuffer *out)
{
	static const char fault[] = "vnfkit_tcshape_fault";
	const struct watcher *watcher = context;
	struct error error;
	CLEANUP(stats_free) struct stats *stats = stats_read(NULL, 0, &error);

	metrics_build_info(out, "tcshape");
	metrics_family(out, fault, "1 while the file is bad, or its limits are not in force.");
	metrics_sample(out, fault, !stats || watcher->file_is_bad || watcher->failure.text[0],
		       NULL);
	if (stats)
		show_metrics(stats, out);
	else
		log_error("cannot collect metrics: %s", error.text);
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

DEFINE_CLEANUP(struct event *, event_free)

static int serve(struct watcher *watcher, struct loop *loop, bool force, struct error *error)
{
	CLEANUP(event_free)
	struct event *changes = event_new(loop_base(loop), nl_socket_get_fd(watcher->monitor),
					  EV_READ | EV_PERSIST, on_network_change, watcher);
	CLEANUP(metrics_free) struct metrics *metrics = NULL;
	struct config config = { 0 };

	/* Someone may remove a filter or a qdisc of ours. */
	if (!changes || event_add(changes, NULL) ||
	    nl_socket_add_membership(watcher->monitor, RTNLGRP_TC))
		return error_set(error, EIO, "cannot listen for changes to the network");
	if (config_load(watcher->config_path, &config, error))
		return -EINVAL;
	if (config.metrics.port) {
		metrics = metrics_listen(loop_base(loop), &config.metrics, collect_metrics, watcher,
					 error);
		if (!metrics)
			return -EIO;
	}
	if (loop_every(loop, TICK_NS, tick, watcher, error) ||
	    load_and_enforce(watcher, force, error) || loop_run(loop, error))
		return -EIO;
	if (watcher->source.config.on_exit == EXIT_KEEP || loop_is_restarting(loop))
		return 0;
	return remove_limits(error);
}

int watch_run(const char *path, const char *config_path, const struct shape_flags *flags,
	      bool force, struct error *error)
{
	CLEANUP(free) struct watcher *watcher = calloc(1, sizeof(*watcher));

	if (!watcher)
		return error_no_memory(error);

	CLEANUP(loop_free) struct loop *loop = loop_new(reload, watcher, error);
	CLEANUP(nl_socket_free) struct nl_sock *monitor = loop ? route_monitor(error) : NULL;

	if (!monitor)
		return -EIO;
	watcher->path = path;
	watcher->config_path = config_path;
	watcher->flags = flags;
	watcher->monitor = monitor;

	int status = serve(watcher, loop, force, error);

	peers_free(&watcher->source.peers);
	return status;
}

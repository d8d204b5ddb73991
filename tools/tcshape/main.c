// SPDX-License-Identifier: BSD-2-Clause

#include "act/apply.h"
#include "report/report.h"
#include "common/array.h"
#include "common/config/cli.h"
#include "common/daemon/client.h"
#include "common/log.h"
#include "daemon.h"

#define SHOW_INTERVAL_NS (500 * NS_PER_MS)

struct options {
	const char *config_path, *device, *default_rate, *max_rate, *interval;
	bool watch, json;
	const char *legacy_path, *legacy_rate;
	bool legacy_limit, legacy_reset, legacy_show;

	struct shape_flags flags;
	struct config config;
	struct diagnostics diagnostics;
	struct error error;
};

static int parse_flags(struct options *options)
{
	struct shape_flags *flags = &options->flags;
	struct error error;
	uint64_t bps;

	if (options->default_rate) {
		if (rate_parse(options->default_rate, &bps, &error))
			return cli_misuse("--default-rate: %s", error.text);
		flags->default_bps = bps ?: SHAPE_NO_RATE;
	}
	if (options->max_rate) {
		if (rate_parse(options->max_rate, &bps, &error))
			return cli_misuse("--max-rate: %s", error.text);
		if (!bps)
			return cli_misuse("--max-rate: a ceiling cannot be 0");
		flags->max_bps = bps;
	}
	if (options->device && link_check_name(options->device, &error))
		return cli_misuse("--dev: %s", error.text);
	snprintf(flags->device, sizeof(flags->device), "%s", options->device ?: "");
	return 0;
}

/* Parses the flags and reads the config file. Returns an exit status. */
static int prepare(struct options *options)
{
	int status = parse_flags(options);

	if (!status && config_load(options->config_path, &options->config, &options->error))
		status = log_failure(&options->error);
	return status;
}

static int finish(const struct options *options, int status)
{
	diagnostics_log(&options->diagnostics, NULL);
	return status < 0 ? log_failure(&options->error) : EXIT_SUCCESS;
}

static int apply_once(struct options *options, const char *path)
{
	CLEANUP(close) int lock = state_lock(&options->error);

	config_take_flags(&options->config, &options->flags);

	int changed = lock < 0 ? lock
			       : apply_file(path, &options->config, &options->diagnostics,
					    &options->error);

	if (changed == 0)
		puts("no changes");
	return finish(options, changed);
}

static int run_apply(struct options *options, char **arguments)
{
	if (options->watch && options->config.dry_run)
		return cli_misuse("--watch and --dry-run do not go together");
	if (options->watch)
		return parse_flags(options)
			       ?: watch_run(arguments[0], options->config_path, &options->flags,
					    options->config.force);
	return prepare(options) ?: apply_once(options, arguments[0]);
}

static int run_check(struct options *options, char **arguments)
{
	CLEAR(peers_free) struct peers peers = { 0 };

	if (!arguments[0] && !options->config_path)
		return cli_misuse("check takes FILE, or -c FILE for the config file alone");

	int status = prepare(options);

	if (status)
		return status;
	if (!arguments[0]) {
		printf("%s: valid\n", options->config_path);
		return EXIT_SUCCESS;
	}
	status = peers_load(arguments[0], &peers, &options->diagnostics, &options->error);
	if (!status) {
		config_take_flags(&options->config, &options->flags);
		config_review(&options->config, &peers, &options->diagnostics);
		printf("%s: valid, with %zu peer%s\n", arguments[0], peers.count,
		       peers.count == 1 ? "" : "s");
	}
	return finish(options, status);
}

static int run_set(struct options *options, char **arguments)
{
	uint64_t bps;

	if (rate_parse(arguments[2], &bps, &options->error))
		return cli_misuse("RATE: %s", options->error.text);
	/* One peer's change must not fail because another's tunnel is down. */
	options->config.uplink = UPLINK_WITHHOLD;
	options->config.device_may_wait = !options->device;
	return prepare(options)
		       ?: finish(options,
				 set_rate(arguments[0], arguments[1], bps, &options->config,
					  &options->flags, &options->diagnostics, &options->error));
}

static int run_show(struct options *options, char **arguments UNUSED)
{
	CLEAR(stats_free) struct stats stats = {};
	uint64_t interval_ns = SHOW_INTERVAL_NS;

	if (options->interval && units_parse_duration(options->interval, 0, 3600 * NS_PER_S,
						      &interval_ns, &options->error))
		return cli_misuse("--interval: %s", options->error.text);
	if (stats_read(&stats, options->device, interval_ns, &options->error))
		return log_failure(&options->error);
	if (stats.state->misplaced)
		log_warning("some limits are out of place, and may miss packets: apply them again");
	ARRAY_FOREACH(device, stats.state->devices, stats.state->count) {
		if (device->datapath && device->datapath->settings.version > 1 &&
		    (!helpers_are_up(device->helpers) || !device->wheel_is_sound))
			log_warning(
				"%s: its tcs-, tcw- or tcr- device is damaged, and packets may be lost: apply the limits again",
				device->link->name);
	}

	int status = (options->json ? show_json : show_table)(&stats, stdout);

	return finish(options, status ? error_errno(&options->error, status, "cannot print") : 0);
}

#define WATCHER(options)                                                   \
	(&(struct client){ "tcshape", CONFIG_PATH, (options)->config_path, \
			   .json = (options)->json })

static int run_status(struct options *options, char **arguments UNUSED)
{
	return client_show(WATCHER(options), CLIENT_REQUEST("status"), show_watcher);
}

static int run_reload(struct options *options, char **arguments UNUSED)
{
	return client_reload(WATCHER(options));
}

static int run_reset(struct options *options, char **arguments UNUSED)
{
	int changed = apply_reset(options->device, stdout, &options->error);

	if (changed == 0)
		puts("no limits to remove");
	return finish(options, changed);
}

static int run_legacy_limit(struct options *options)
{
	struct legacy legacy;
	int status = prepare(options);

	if (status)
		return status;
	if (legacy_load(&legacy, &options->error))
		return log_failure(&options->error);
	options->flags.default_bps = legacy.default_bps ?: SHAPE_NO_RATE;
	/* Those who call it this way have always had the default rate on the uplink too. */
	options->config.uplink = UPLINK_ALLOW;
	return apply_once(options, legacy.path);
}

static int run_legacy(struct options *options, char **arguments)
{
	int actions = options->legacy_limit + options->legacy_reset + options->legacy_show;
	bool stores = options->legacy_path || options->legacy_rate;
	uint64_t bps;

	if (!actions && !stores)
		return cli_misuse("name a command");
	if (actions > 1)
		return cli_misuse("give only one of -l, -r and -s");
	if (options->legacy_rate && rate_parse(options->legacy_rate, &bps, &options->error))
		return cli_misuse("-b: %s", options->error.text);
	if (stores &&
	    legacy_store(options->legacy_path, options->legacy_rate ? &bps : NULL, &options->error))
		return log_failure(&options->error);
	if (options->legacy_limit)
		return run_legacy_limit(options);
	if (options->legacy_reset)
		return run_reset(options, arguments);
	return options->legacy_show ? run_show(options, arguments) : EXIT_SUCCESS;
}

static const struct cli_command commands[] = {
	{ "apply", "FILE", 1, 1, "dev default-rate max-rate dry-run force watch config",
	  "make the limits those of FILE: a link_info.json or ShapedDevices.csv", run_apply },
	{ "show", NULL, 0, 0, "dev json interval",
	  "each peer's limit, current rate, bytes and drops", run_show },
	{ "set", "FILE AS_ID RATE", 3, 3, "dev default-rate max-rate config",
	  "change one peer's rate in FILE, and apply it", run_set },
	{ "check", "[FILE]", 0, 1, "dev default-rate max-rate config",
	  "validate FILE and the config file; needs no root", run_check },
	{ "status", NULL, 0, 0, "config json", "what apply --watch follows, and any fault",
	  run_status },
	{ "reload", NULL, 0, 0, "config", "have apply --watch read both files again", run_reload },
	{ "reset", NULL, 0, 0, "dev", "remove all that tcshape has set up", run_reset },
	{ "", NULL, 0, 0, "limit reset show path bandwidth dev force config",
	  "as the SCIONLab limiter, with its ./" LEGACY_PATH, run_legacy },
	{ 0 },
};

static const struct cli_option option_table[] = {
	{ "dev", 0, "IFACE", "the interface of peers that name none (default: by route)",
	  CLI_FIELD(device) },
	{ "default-rate", 0, "RATE",
	  "limit unlisted traffic too, as in 1mbit; a bare number is kbit/s",
	  CLI_FIELD(default_rate) },
	{ "max-rate", 0, "RATE", "the ceiling on every peer", CLI_FIELD(max_rate) },
	{ "dry-run", 0, NULL, "print the difference, and change nothing",
	  CLI_FIELD(config.dry_run) },
	{ "force", 0, NULL, "replace someone else's qdisc on tcshape's IFB",
	  CLI_FIELD(config.force) },
	{ "watch", 0, NULL, "stay, and follow the file, links and routes", CLI_FIELD(watch) },
	{ "config", 'c', "FILE", "instead of " CONFIG_PATH, CLI_FIELD(config_path) },
	{ "json", 0, NULL, "print JSON", CLI_FIELD(json) },
	{ "interval", 0, "TIME", "measure rates over this time (default 500ms; 0 not at all)",
	  CLI_FIELD(interval) },
	{ "limit", 'l', NULL, "apply the stored file, with the stored default rate",
	  CLI_FIELD(legacy_limit) },
	{ "reset", 'r', NULL, "as reset", CLI_FIELD(legacy_reset) },
	{ "show", 's', NULL, "as show", CLI_FIELD(legacy_show) },
	{ "path", 'p', "PATH", "store the path of link_info.json", CLI_FIELD(legacy_path) },
	{ "bandwidth", 'b', "KBIT", "store the default rate (at first 1000)",
	  CLI_FIELD(legacy_rate) },
	{ 0 },
};

int main(int argc, char **argv)
{
	static const struct cli cli = { "tcshape", "per-peer bandwidth limits, in both directions",
					commands, option_table };
	static struct options options;

	log_quieten_libbpf();
	return cli_main(&cli, &options, argc, argv);
}

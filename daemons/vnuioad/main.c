// SPDX-License-Identifier: BSD-2-Clause
#include "commands.h"
#include "daemon.h"
#include "report/status.h"
#include "common/config/cli.h"
#include "common/log.h"

static const struct daemon_type vnuioad = {
	.name = "vnuioad",
	.start = placer_start,
	.reload = placer_reload,
	.stop = placer_stop,
	.status = status_report,
	.fields = status_fields,
	.commands = control_commands,
};

static int command_run(struct options *options, UNUSED char **arguments)
{
	static struct placer placer; /* its threads outlast this call */

	placer.config_path = options->config;
	placer.root = options->root ?: "";
	placer.dry_run = options->dry_run;
	return daemon_run(&vnuioad, &placer);
}

static int command_check(struct options *options, UNUSED char **arguments)
{
	const char *path = options->config;
	struct error error;
	CLEANUP(config_free) struct config *config = config_load(path, &error);
	CLEANUP(inventory_free)
	struct inventory *inventory =
		config ? inventory_new(config, options->root ?: "", &error) : NULL;

	if (!inventory || placer_check_source(config, &error) < 0)
		return log_failure(&error);
	if (path || access(CONFIG_PATH, F_OK) == 0)
		printf("%s is valid.\n", path ?: CONFIG_PATH);
	else
		printf("There is no %s, so the defaults apply.\n", CONFIG_PATH);
	return EXIT_SUCCESS;
}

static const struct cli_command commands[] = {
	{ "", NULL, 0, 0, "config dry-run root", "run the daemon", command_run },
	{ "status", NULL, 0, 0, "config json", "show each node and guest", command_status },
	{ "explain", "DOMAIN", 1, 1, "config json", "say why a guest moved, or did not",
	  command_explain },
	{ "place", "DOMAIN", 1, 1, "config dry-run undo root",
	  "write a placement into a guest's definition, for its next start", command_place },
	{ "restore", NULL, 0, 0, "config root", "put back every guest's original placement",
	  command_restore },
	{ "reload", NULL, 0, 0, "config", "read the file again, and resume after restore",
	  command_reload },
	{ "check", NULL, 0, 0, "config root", "validate the configuration for this machine",
	  command_check },
	{ "topology", NULL, 0, 0, "root json", "show the machine's nodes and NICs",
	  command_topology },
	{ "calibrate", NULL, 0, 0, "config dry-run json", "measure the distances between nodes",
	  command_calibrate },
	{ "simulate", "SCENARIO", 1, 1, "config root json", "run the policy on a scenario",
	  command_simulate },
	{ "record", NULL, 0, 0, "config duration", "print what the daemon sees as a scenario",
	  command_record },
	{ "hook", "DOMAIN OPERATION", 2, 4, "config", "serve libvirt's hook", command_hook },
	{ 0 },
};

static const struct cli_option option_table[] = {
	{ "config", 'c', "FILE", "the configuration (default " CONFIG_PATH ", if it exists)",
	  CLI_FIELD(config) },
	{ "dry-run", 'n', NULL, "change nothing, and only say what would be done",
	  CLI_FIELD(dry_run) },
	{ "json", 0, NULL, "print JSON", CLI_FIELD(json) },
	{ "root", 0, "DIR", "read the machine from DIR/sys", CLI_FIELD(root) },
	{ "undo", 0, NULL, "take the placement out again", CLI_FIELD(undo) },
	{ "duration", 0, "TIME", "how long to record (default 60s)", CLI_FIELD(duration) },
	{ 0 },
};

int main(int argc, char **argv)
{
	static const struct cli cli = { "vnuioad",
					"keeps I/O-heavy KVM guests on the NUMA node of their NIC",
					commands, option_table };

	return cli_main(&cli, &(struct options){}, argc, argv);
}

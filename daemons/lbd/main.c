// SPDX-License-Identifier: BSD-2-Clause
#include "daemon.h"
#include "report/backend_client.h"
#include "report/backend_commands.h"
#include "report/client.h"
#include "report/import_command.h"
#include "common/config/cli.h"

#define BACKEND_WORDS_MAX 16

static const struct daemon_command requests[] = {
	{ "check", control_check },	   { "flows", control_flows },
	{ "kill", control_kill },	   { "import", control_import },
	{ "drain", commands_drain },	   { "enable", commands_enable },
	{ "backend", commands_backend },   { "add", commands_add },
	{ "remove", commands_remove },	   { "weight", commands_weight },
	{ "line", commands_line },	   { "revert", commands_revert },
	{ "settling", commands_settling }, {},
};

static const struct daemon_type lbd = {
	.name = "lbd",
	.start = balancer_start,
	.reload = balancer_reload,
	.stop = balancer_stop,
	.status = commands_status,
	.fields = commands_status_fields,
	.commands = requests,
};

static int run(struct options *options, UNUSED char **arguments)
{
	struct balancer balancer = { .path = options->config ?: CONFIG_DEFAULT_PATH };

	return daemon_run(&lbd, &balancer);
}

static int detach(UNUSED struct options *options, UNUSED char **arguments)
{
	return balancer_detach();
}

static const struct cli_command commands[] = {
	{ "", NULL, 0, 0, "config", "run the balancer, in the foreground", run },
	{ "check", "[FILE]", 0, 1, "config json", "check the file, and change nothing",
	  command_check },
	{ "status", "[SERVICE...]", 0, LB_SERVICES_MAX, "config json check",
	  "show each service and backend, with flows, traffic and drops", command_status },
	{ "flows", "[SERVICE]", 0, 1, "config json all", "list the open flows", command_flows },
	{ "kill", "[SERVICE]", 0, 1, "config json client", "end the flows of --client",
	  command_kill },
	{ "reload", NULL, 0, 0, "config", "make the running lbd read its file again",
	  command_reload },
	{ "drain", "SERVICE BACKEND", 2, 2, "config json wait timeout",
	  "give a backend no new flows", command_drain },
	{ "enable", "SERVICE BACKEND", 2, 2, "config json", "undo drain", command_enable },
	{ "add", "SERVICE BACKEND [weight=N...]", 2, 1 + BACKEND_WORDS_MAX, "config json",
	  "add a backend, written as in the file", command_add },
	{ "remove", "SERVICE BACKEND", 2, 2, "config json", "remove a backend; its flows go on",
	  command_remove },
	{ "weight", "SERVICE BACKEND N", 3, 3, "config json", "change a backend's weight",
	  command_weight },
	{ "revert", "[SERVICE]", 0, 1, "config json", "undo add, remove and weight",
	  command_revert },
	{ "import", "FILE", 1, 1, "config json",
	  "learn the connections in a copy of IPVS's /proc/net/ip_vs_conn", command_import },
	{ "detach", NULL, 0, 0, "config", "remove the datapath that a stopped lbd left", detach },
	{},
};

static const struct cli_option option_table[] = {
	{ "config", 'c', "FILE", "the configuration; by default " CONFIG_DEFAULT_PATH,
	  CLI_FIELD(config) },
	{ "json", 0, NULL, "print JSON", CLI_FIELD(json) },
	{ "check", 0, NULL, "print nothing; fail unless each SERVICE, or else any, can serve",
	  CLI_FIELD(check) },
	{ "all", 0, NULL, "list flows that have just closed too", CLI_FIELD(all) },
	{ "client", 0, "PREFIX", "whose flows to end: a prefix, an address, or ADDRESS:PORT",
	  CLI_FIELD(client) },
	{ "wait", 0, NULL, "return when its flows have ended", CLI_FIELD(wait) },
	{ "timeout", 0, "TIME", "wait, but fail after this long, such as 30s", CLI_FIELD(timeout) },
	{},
};

int main(int argc, char **argv)
{
	static const struct cli cli = { "lbd", "a layer-4 load balancer in eBPF", commands,
					option_table };

	return cli_main(&cli, &(struct options){}, argc, argv);
}

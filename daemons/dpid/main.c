// SPDX-License-Identifier: BSD-2-Clause
#include "commands.h"

#include "common/log.h"
#include "common/report/fields.h"

static int run(struct options *options, UNUSED char **arguments)
{
	CLEANUP(config_free) struct config *config = NULL;
	struct error error;

	if (options->read && options->interfaces.count)
		return cli_misuse("give either -i or -r");
	if (!options->read && !options->interfaces.count && !options->config)
		return cli_misuse("give -i INTERFACE, -r CAPTURE or -c FILE");
	if (options->events && !options->json && !options->csv && !options->config)
		return cli_misuse("--events needs --json or --csv");
	/* Without the file first, so that a bad value on the command line is reported as misuse. */
	config = config_parse(options, NULL, &error);
	if (!config)
		return cli_misuse("%s", error.text);
	config_free(config);
	config = config_load(options, &error);
	if (!config)
		return log_failure(&error);
	if (options->read)
		return capture_run(options, config, &error) < 0 ? log_failure(&error) : 0;
	if (!config->interfaces.count) {
		log_error("%s names no interfaces: set \"interfaces =\" in [dpid], or give -i",
			  options->config);
		return EXIT_FAILURE;
	}
	return dpid_run(options, TAKE(config));
}

static int check(struct options *options, UNUSED char **arguments)
{
	CLEANUP(inspector_free) struct inspector *inspector = NULL;
	CLEANUP(config_free) struct config *config = NULL;
	struct error error;

	if (!options->config)
		return cli_misuse("check needs -c FILE");
	config = config_load(options, &error);
	if (!config || config_prepare(config, options->config, &inspector, 1, &error) < 0)
		return log_failure(&error);
	printf("%s: ok; interfaces: %zu, rules: %zu\n", options->config, config->interfaces.count,
	       config->rules.count);
	return EXIT_SUCCESS;
}

static int list(const struct options *options, inspector_name_fn *name_of)
{
	static const struct field fields[] = { { "number", .column = ">NUMBER" },
					       { "name", .column = "NAME" },
					       {} };
	CLEANUP(inspector_free) struct inspector *inspector = NULL;
	json_auto_t *array = json_array();
	struct error error;
	CLEANUP(config_free) struct config *config = config_load(options, &error);
	const char *name;

	if (!config || config_prepare(config, options->config, &inspector, 1, &error) < 0)
		return log_failure(&error);
	for (unsigned int id = 0; (name = name_of(inspector, id)); id++) {
		if (*name)
			json_array_append_new(array, json_pack("{s:i, s:o}", "number", id, "name",
							       json_text(name)));
	}
	return (options->json ? json_print(array, stdout) : fields_print(fields, array, stdout)) <
	       0;
}

static int list_protocols(struct options *options, UNUSED char **arguments)
{
	return list(options, inspector_protocol_name);
}

static int list_categories(struct options *options, UNUSED char **arguments)
{
	return list(options, inspector_category_name);
}

static const struct cli_command commands[] = {
	{ "",
	  .options =
		  "interface read config json csv events ipfix metrics control user protocols "
		  "categories domains workers max-flows no-bypass no-expiry ignore-vlan inner-tunnels",
	  .help = "classify the traffic of interfaces, or of a capture file", .run = run },
	{ "top", .options = "config control json once lines",
	  .help = "show a running dpid's traffic by protocol, host and subscriber",
	  .run = command_top },
	{ "status", .options = "config control json", .help = "show a running dpid's counters",
	  .run = command_status },
	{ "reload", .options = "config control", .help = "have a running dpid read its file again",
	  .run = command_reload },
	{ "check", .options = "config", .help = "check a file, and change nothing", .run = check },
	{ "protocols", .options = "config protocols domains json",
	  .help = "list the protocols that rules can name", .run = list_protocols },
	{ "categories", .options = "json", .help = "list the categories that rules can name",
	  .run = list_categories },
	{},
};

static const struct cli_option flags[] = {
	{ "interface", 'i', "IFACE", "watch this interface; repeat it, or use commas, for more",
	  CLI_FIELD(interfaces), .repeats = true },
	{ "read", 'r', "CAPTURE", "read a pcap or pcapng file; - is standard input",
	  CLI_FIELD(read) },
	{ "config", 'c', "FILE", "take settings and rules from this file", CLI_FIELD(config) },
	{ "json", 0, NULL, "write JSON: a line for each flow when it ends", CLI_FIELD(json) },
	{ "csv", 0, NULL, "write those records as CSV", CLI_FIELD(csv) },
	{ "events", 0, NULL, "also write a record at the moment of each verdict",
	  CLI_FIELD(events) },
	{ "ipfix", 0, "ADDRESS:PORT", "export flows to this IPFIX collector, over UDP",
	  CLI_FIELD(ipfix) },
	{ "metrics", 0, "ADDRESS:PORT", "serve Prometheus metrics here", CLI_FIELD(metrics) },
	{ "control", 0, "PATH", "the control socket (" CONFIG_DEFAULT_CONTROL ")",
	  CLI_FIELD(control) },
	{ "user", 0, "USER", "who root becomes (vnfkit-dpid, or else nobody)", CLI_FIELD(user) },
	{ "protocols", 0, "FILE", "load nDPI's file of custom protocols", CLI_FIELD(protocols) },
	{ "categories", 0, "FILE", "load nDPI's file of custom categories", CLI_FIELD(categories) },
	{ "domains", 0, "FILE", "add to the list of applications' domains; none drops it",
	  CLI_FIELD(domains) },
	{ "workers", 0, "N", "threads that inspect (one for each core, up to 16)",
	  CLI_FIELD(workers) },
	{ "max-flows", 0, "N", "the most flows to keep at once (1048576)", CLI_FIELD(max_flows) },
	{ "no-bypass", 0, NULL, "copy every packet to user space", CLI_FIELD(no_bypass) },
	{ "no-expiry", 0, NULL, "keep one record for each flow key", CLI_FIELD(no_expiry) },
	{ "ignore-vlan", 0, NULL, "leave VLAN ids out of flow keys", CLI_FIELD(ignore_vlan) },
	{ "inner-tunnels", 0, NULL, "report the flows inside GRE, VXLAN, Geneve and GTP-U",
	  CLI_FIELD(inner_tunnels) },
	{ "once", 0, NULL, "print the tables once, even on a terminal", CLI_FIELD(once) },
	{ "lines", 'n', "N", "rows in each table", CLI_FIELD(lines) },
	{},
};

int main(int argc, char **argv)
{
	static const struct cli cli = {
		"dpid", "names the application of each flow, and enforces rules on it", commands,
		flags
	};

	return cli_main(&cli, &(struct options){}, argc, argv);
}

// SPDX-License-Identifier: BSD-2-Clause
#include "report/client.h"

#include "report/backend_client.h"
#include "report/control.h"
#include "report/status_title.h"
#include "report/sync_status.h"
#include "common/config/cli.h"
#include "common/daemon/client.h"
#include "common/log.h"

#include <inttypes.h>
#include <string.h>

int command_check(struct options *options, char **arguments)
{
	if (arguments[0] && options->config)
		return cli_misuse("check takes either FILE or -c FILE");

	const char *path = arguments[0] ?: options->config ?: CONFIG_DEFAULT_PATH;
	struct error error;
	CLEANUP(config_free) struct config *config = config_load(path, &error);
	json_auto_t *verdict =
		json_pack("{s:o, s:b}", "file", json_text(path), "valid", config != NULL);

	if (config) {
		json_object_set_new(verdict, "services", json_integer(config->service_count));
		json_object_set_new(verdict, "backends", json_integer(config->line_count));
	} else {
		json_object_set_new(verdict, "error", json_text(error.text));
	}
	if (options->json)
		json_print(verdict, stdout);
	else if (config)
		printf("%s is valid: %zu service%s, %zu backend%s\n", path, config->service_count,
		       config->service_count == 1 ? "" : "s", config->line_count,
		       config->line_count == 1 ? "" : "s");
	return config ? EXIT_SUCCESS : log_failure(&error);
}

static void add_service(struct columns *table, const json_t *service)
{
	const char *state = json_get_bool(service, "available") ? "up" : "no backend";
	CLEANUP(free) char *title = status_service_title(service);
	const json_t *backend;
	size_t index;

	columns_add(table, "%s", title ?: "");
	columns_add(table, "%s", json_get_bool(service, "removed") ? "removed" : state);
	columns_add(table, "%s", json_get_text(service, "scheduler"));
	fields_add_row(table, status_count_fields, service);
	json_array_foreach(json_object_get(service, "backends"), index, backend)
		fields_add_row(table, status_backend_fields, backend);
}

static int print_status(const json_t *status)
{
	CLEANUP(columns_free)
	struct columns *table = fields_columns(status_backend_fields);
	const json_t *scheduled = json_object_get(status, "scheduled"), *service;
	size_t index;

	sync_status_print(json_object_get(status, "sync"), stdout);
	printf("%s datapath at %s: %" PRIu64 " of %" PRIu64 " flows established, %" PRIu64
	       " evicted; %" PRIu64 " scheduled in the kernel, %" PRIu64 " in user space\n\n",
	       json_get_text(status, "datapath"), json_get_text(status, "hook"),
	       json_get_uint(status, "established"), json_get_uint(status, "max_flows"),
	       json_get_uint(status, "evicted"), json_get_uint(scheduled, "kernel"),
	       json_get_uint(scheduled, "user"));
	json_array_foreach(json_object_get(status, "services"), index, service)
		add_service(table, service);
	return columns_print(table, stdout) ?: backend_client_print_status(status);
}

static int check_services(const struct options *options, char **names)
{
	json_t *services = json_array();

	for (; *names; names++)
		json_array_append_new(services, json_text(*names));

	json_auto_t *result = client_ask(
		LBD(options), json_pack("{s:s, s:o}", "command", "check", "services", services));

	return result ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_status(struct options *options, char **arguments)
{
	if (options->check)
		return check_services(options, arguments);
	if (*arguments)
		return cli_misuse("status takes services only with --check");
	return client_show(LBD(options), CLIENT_REQUEST("status"), print_status);
}

static const struct field flow_fields[] = {
	{ "service", .column = "SERVICE" },
	{ "protocol", .column = "PROTO" },
	{ "client", .column = "CLIENT" },
	{ "listen", .column = "LISTEN" },
	{ "backend", .column = "BACKEND" },
	{ "forward", .column = "FORWARD" },
	{ "state", .column = "STATE" },
	{ "age_seconds", .column = ">AGE", .format = field_seconds },
	{ "expires_seconds", .column = ">EXPIRES", .format = field_seconds },
	{},
};

/* JSON is written as the pages come, a flow to a line, so that it needs no memory for all. */
int command_flows(struct options *options, char **arguments)
{
	CLEANUP(columns_free)
	struct columns *table = fields_columns(flow_fields);
	const char *lead = "{\"flows\": [\n";
	json_int_t cursor = 0;

	do {
		json_auto_t *page = client_ask(LBD(options),
					       json_pack("{s:s, s:o, s:b, s:I}", "command", "flows",
							 "service", json_text(arguments[0]), "all",
							 options->all, "cursor", cursor));
		const json_t *flow;
		size_t index;

		if (!page)
			return EXIT_FAILURE;
		json_array_foreach(json_object_get(page, "flows"), index, flow) {
			if (options->json) {
				fputs(lead, stdout);
				json_dumpf(flow, stdout, JSON_ENSURE_ASCII);
			} else {
				fields_add_row(table, flow_fields, flow);
			}
			lead = ",\n";
		}
		cursor = json_get_uint(page, "next");
	} while (cursor);
	if (options->json)
		printf("%s]}\n", *lead == ',' ? "\n" : lead);
	return !options->json && columns_print(table, stdout) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int command_kill(struct options *options, char **arguments)
{
	json_int_t cursor = 0;
	uint64_t ended = 0;

	if (!options->client)
		return cli_misuse("kill needs --client PREFIX");
	do {
		json_auto_t *page = client_ask(
			LBD(options), json_pack("{s:s, s:o, s:o, s:I}", "command", "kill", "client",
						json_text(options->client), "service",
						json_text(arguments[0]), "cursor", cursor));

		if (!page)
			return EXIT_FAILURE;
		ended += json_get_uint(page, "ended");
		cursor = json_get_uint(page, "next");
	} while (cursor);
	if (options->json)
		printf("{\"ended\": %" PRIu64 "}\n", ended);
	else
		printf("ended %" PRIu64 " flow%s\n", ended, ended == 1 ? "" : "s");
	return EXIT_SUCCESS;
}

// SPDX-License-Identifier: BSD-2-Clause
#include "report/backend_client.h"

#include "config/config.h"
#include "common/config/cli.h"
#include "common/daemon/client.h"
#include "common/log.h"
#include "common/report/fields.h"
#include "common/text.h"

#include <inttypes.h>

#define SETTLE_POLL_US 20000
#define SETTLE_WAIT_NS (5 * NS_PER_S)
#define DRAIN_POLL_US 100000
#define DRAIN_TIMEOUT_MAX_NS (30 * 86400 * NS_PER_S)

static json_t *call_on_backend(const struct options *options, const char *command, char **arguments)
{
	return client_ask(LBD(options),
			  json_pack("{s:s, s:o, s:o}", "command", command, "service",
				    json_text(arguments[0]), "backend", json_text(arguments[1])));
}

static int print_backend(const struct options *options, const json_t *backend)
{
	if (!backend)
		return EXIT_FAILURE;
	if (options->json)
		return json_print(backend, stdout) < 0;
	printf("%s is %s; open flows: %" PRIu64 "\n", json_get_text(backend, "address"),
	       json_get_text(backend, "state"), json_get_uint(backend, "flows"));
	return EXIT_SUCCESS;
}

int command_drain(struct options *options, char **arguments)
{
	uint64_t timeout_ns = DRAIN_TIMEOUT_MAX_NS, reported = 0, next_report_ns = 0;
	struct error error;

	if (options->timeout && units_parse_duration(options->timeout, 0, DRAIN_TIMEOUT_MAX_NS,
						     &timeout_ns, &error) < 0)
		return cli_misuse("--timeout: %s", error.text);

	uint64_t deadline_ns = units_now_ns() + timeout_ns;
	json_auto_t *backend = call_on_backend(options, "drain", arguments);
	bool waits = options->wait || options->timeout;

	while (waits && strcmp(json_get_text(backend, "state"), "draining") == 0 &&
	       units_now_ns() < deadline_ns) {
		if (json_get_uint(backend, "flows") != reported &&
		    units_now_ns() >= next_report_ns) {
			reported = json_get_uint(backend, "flows");
			next_report_ns = units_now_ns() + NS_PER_S;
			log_info("waiting; open flows: %" PRIu64, reported);
		}
		usleep(DRAIN_POLL_US);
		json_decref(backend);
		backend = call_on_backend(options, "backend", arguments);
	}

	int status = print_backend(options, backend);

	if (status != EXIT_SUCCESS || !waits ||
	    strcmp(json_get_text(backend, "state"), "drained") == 0)
		return status;
	log_error("%s did not drain", json_get_text(backend, "address"));
	return EXIT_FAILURE;
}

int command_enable(struct options *options, char **arguments)
{
	json_auto_t *backend = call_on_backend(options, "enable", arguments);

	return print_backend(options, backend);
}

static json_t *call_on_line(const struct options *options, const char *command, const char *service,
			    const char *backend, const char *weight)
{
	return client_ask(LBD(options), json_pack("{s:s, s:o, s:o, s:o}", "command", command,
						  "service", json_text(service), "backend",
						  json_text(backend), "weight", json_text(weight)));
}

static int print_line(const struct options *options, const json_t *line, const char *verb)
{
	const json_t *backend;
	size_t index;

	if (!line)
		return EXIT_FAILURE;
	if (options->json)
		return json_print(line, stdout) < 0;
	printf("%s %s\n", verb, json_get_text(line, "backend"));
	json_array_foreach(json_object_get(line, "backends"), index, backend) {
		const char *why =
			*json_get_text(backend, "fault")
				? json_get_text(backend, "fault")
				: json_get_text(json_object_get(backend, "health"), "error");

		printf("%s is %s, with weight %" PRIu64 "\n", json_get_text(backend, "address"),
		       json_get_text(backend, "state"), json_get_uint(backend, "weight"));
		if (*why && strcmp(json_get_text(backend, "state"), "down") == 0)
			log_warning("%s: %s", json_get_text(backend, "address"), why);
	}
	if (*json_get_text(line, "fault"))
		log_warning("%s", json_get_text(line, "fault"));
	else if (json_get_bool(line, "pending"))
		log_warning("DNS has yet to answer");
	return EXIT_SUCCESS;
}

static bool is_settling(const json_t *line)
{
	const json_t *backend;
	size_t index;

	json_array_foreach(json_object_get(line, "backends"), index, backend) {
		if (strcmp(json_get_text(backend, "state"), "checking") == 0)
			return true;
	}
	return json_get_bool(line, "pending");
}

/* The daemon never waits for DNS or for a first check. A script that goes on to use it needs to. */
int command_add(struct options *options, char **arguments)
{
	uint64_t deadline_ns = units_now_ns() + SETTLE_WAIT_NS;
	char text[CONF_LINE_MAX_BYTES + 2] = "";

	for (char **word = arguments + 1; *word; word++)
		text_append(text, sizeof(text), "%s ", *word);
	if (strlen(text) > CONF_LINE_MAX_BYTES)
		return cli_misuse("the backend is longer than %d bytes", CONF_LINE_MAX_BYTES);

	json_auto_t *line = call_on_line(options, "add", arguments[0], text, NULL);

	while (is_settling(line) && units_now_ns() < deadline_ns) {
		usleep(SETTLE_POLL_US);
		json_decref(line);
		line = call_on_line(options, "line", arguments[0], text, NULL);
	}
	return print_line(options, line, "added");
}

int command_remove(struct options *options, char **arguments)
{
	json_auto_t *line = call_on_line(options, "remove", arguments[0], arguments[1], NULL);

	return print_line(options, line, "removed");
}

int command_weight(struct options *options, char **arguments)
{
	json_auto_t *line =
		call_on_line(options, "weight", arguments[0], arguments[1], arguments[2]);

	return print_line(options, line, "changed");
}

static void await_names(const struct options *options)
{
	struct error ignored; /* what was asked for is done */

	for (uint64_t deadline_ns = units_now_ns() + SETTLE_WAIT_NS; units_now_ns() < deadline_ns;
	     usleep(SETTLE_POLL_US)) {
		json_auto_t *settling =
			client_call(LBD(options), CLIENT_REQUEST("settling"), &ignored);

		if (!json_is_true(settling))
			return;
	}
}

int command_reload(struct options *options, UNUSED char **arguments)
{
	int status = client_reload(LBD(options));

	if (status == EXIT_SUCCESS)
		await_names(options);
	return status;
}

static int print_reverted(const json_t *result)
{
	size_t count = json_array_size(json_object_get(result, "reverted"));

	return printf("reverted %zu change%s\n", count, count == 1 ? "" : "s");
}

int command_revert(struct options *options, char **arguments)
{
	return client_show(
		LBD(options),
		json_pack("{s:s, s:o}", "command", "revert", "service", json_text(arguments[0])),
		print_reverted);
}

static void format_addresses(FILE *out, const json_t *addresses, const json_t *name)
{
	fprintf(out, "%zu%s", json_array_size(addresses),
		json_get_bool(name, "pending") ? " so far" : "");
}

static const struct field name_fields[] = {
	{ "service", .column = "SERVICE" },
	{ "name", .column = "NAME" },
	{ "addresses", .column = ">ADDRESSES", .format = format_addresses },
	{ "fault", .column = "FAULT" },
	{},
};

static void format_change(FILE *out, const json_t *line, const json_t *change)
{
	fprintf(out, "%s %s", json_get_text(change, "change"),
		json_string_value(line) ?: json_get_text(change, "backend"));
}

static const struct field change_fields[] = {
	{ "service", .column = "SERVICE" },
	{ "line", .column = "BY COMMAND, AND NOT IN THE FILE", .format = format_change },
	{},
};

static int print_if_any(const struct field *fields, const json_t *array)
{
	if (!json_array_size(array))
		return 0;
	putchar('\n');
	return fields_print(fields, array, stdout);
}

int backend_client_print_status(const json_t *status)
{
	return print_if_any(name_fields, json_object_get(status, "names"))
		       ?: print_if_any(change_fields, json_object_get(status, "changes"));
}

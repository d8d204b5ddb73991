// SPDX-License-Identifier: BSD-2-Clause
#include "report/client.h"

#include "config/config.h"
#include "common/config/cli.h"
#include "common/report/columns.h"
#include "common/config/conf.h"
#include "common/daemon/control.h"
#include "common/log.h"
#include "common/text.h"
#include "common/config/units.h"

#include <inttypes.h>
#include <string.h>

#define DRAIN_POLL_US 100000
#define DRAIN_TIMEOUT_MAX_NS (30 * 86400 * NS_PER_S)

static char *find_socket(const struct options *options)
{
	const char *path = options->config ?: CONFIG_DEFAULT_PATH;
	struct error error = { "out of memory" };
	char *socket = options->config || access(path, R_OK) == 0
			       ? conf_find(path, "lbd", "control", CONFIG_DEFAULT_CONTROL, &error)
			       : strdup(CONFIG_DEFAULT_CONTROL);

	if (!socket)
		log_failure(&error);
	return socket;
}

/* Takes over the request. Logs a failure. */
static json_t *call(const char *socket, json_t *request)
{
	struct error error;
	json_t *result = control_call(socket, request, &error);

	if (!result)
		log_failure(&error);
	return result;
}

static json_t *call_once(const struct options *options, json_t *request)
{
	json_auto_t *owned = request;
	CLEANUP(free) char *socket = find_socket(options);

	return socket ? call(socket, TAKE(owned)) : NULL;
}

static int print_json(const json_t *value)
{
	return json_print(value, stdout) < 0 && !ferror(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}

int client_check(void *context, char **arguments)
{
	const struct options *options = context;

	if (arguments[0] && options->config)
		return cli_misuse("check takes either FILE or -c FILE");

	const char *path = arguments[0] ?: options->config ?: CONFIG_DEFAULT_PATH;
	struct error error;
	CLEANUP(config_free) struct config *config = config_load(path, &error);
	json_auto_t *verdict =
		json_pack("{s:o, s:b}", "file", json_text(path), "valid", config != NULL);

	if (config) {
		json_object_set_new(verdict, "services", json_integer(config->service_count));
		json_object_set_new(verdict, "backends", json_integer(config->backend_count));
	} else {
		json_object_set_new(verdict, "error", json_text(error.text));
	}
	if (options->json)
		print_json(verdict);
	else if (config)
		printf("%s is valid: %zu service%s, %zu backend%s\n", path, config->service_count,
		       config->service_count == 1 ? "" : "s", config->backend_count,
		       config->backend_count == 1 ? "" : "s");
	return config ? EXIT_SUCCESS : log_failure(&error);
}

static void add_counts(struct columns *table, const json_t *object, const char *note)
{
	char text[768] = "";
	const char *reason;
	uint64_t drops = 0;
	json_t *count;

	json_object_foreach(json_object_get(object, "drops"), reason, count) {
		if (json_integer_value(count))
			text_append(text, sizeof(text), "%s%s %lld", drops ? ", " : "", reason,
				    json_integer_value(count));
		drops += json_integer_value(count);
	}
	columns_add(table, "%" PRIu64, json_get_uint(object, "flows"));
	columns_add(table, "%" PRIu64, json_get_uint(object, "flows_total"));
	columns_add(table, "%" PRIu64, json_get_uint(object, "packets"));
	columns_add(table, "%s", units_bytes(json_get_uint(object, "bytes")).text);
	columns_add(table, "%" PRIu64, drops);
	columns_add(table, "%s%s%s", text, drops && *note ? "; " : "", note);
}

static void add_backend(struct columns *table, const json_t *backend)
{
	const json_t *load = json_object_get(backend, "load");
	const char *check_error = json_get_text(json_object_get(backend, "health"), "error");
	double effective = json_number_value(json_object_get(backend, "effective_weight"));
	uint64_t weight = json_get_uint(backend, "weight");
	char note[512] = "";

	if (*check_error)
		text_append(note, sizeof(note), "check: %s", check_error);
	if (json_is_object(load))
		text_append(note, sizeof(note), "%sload %s", *note ? "; " : "",
			    json_get_text(load, "state"));
	if (*json_get_text(load, "reason"))
		text_append(note, sizeof(note), ": %s", json_get_text(load, "reason"));
	columns_add(table, "  %s", json_get_text(backend, "address"));
	columns_add(table, "%s%s", json_get_text(backend, "state"),
		    json_is_true(json_object_get(backend, "backup")) ? " (backup)" : "");
	if (effective == weight)
		columns_add(table, "%" PRIu64, weight);
	else
		columns_add(table, "%" PRIu64 " -> %.4g", weight, effective);
	add_counts(table, backend, note);
}

static void add_service(struct columns *table, const json_t *service)
{
	const char *state =
		json_is_true(json_object_get(service, "available")) ? "up" : "no backend";
	const json_t *backend;
	size_t index;

	columns_add(table, "%s %s %s %s", json_get_text(service, "name"),
		    json_get_text(service, "protocol"), json_get_text(service, "listen"),
		    json_get_text(service, "forward"));
	columns_add(table, "%s",
		    json_is_true(json_object_get(service, "removed")) ? "removed" : state);
	columns_add(table, "%s", json_get_text(service, "scheduler"));
	add_counts(table, service, "");
	json_array_foreach(json_object_get(service, "backends"), index, backend)
		add_backend(table, backend);
}

static int print_status(const json_t *status)
{
	CLEANUP(columns_free)
	struct columns *table = columns_new(
		"SERVICE / BACKEND|STATE|>WEIGHT|>FLOWS|>TOTAL|>PACKETS|>BYTES|>DROPS|WHY");
	const json_t *scheduled = json_object_get(status, "scheduled"), *service;
	size_t index;

	if (*json_get_text(status, "fault"))
		log_warning("%s", json_get_text(status, "fault"));
	printf("%s datapath at %s: %" PRIu64 " of %" PRIu64 " flows established, %" PRIu64
	       " evicted; %" PRIu64 " scheduled in the kernel, %" PRIu64 " in user space\n\n",
	       json_get_text(status, "datapath"), json_get_text(status, "hook"),
	       json_get_uint(status, "established"), json_get_uint(status, "max_flows"),
	       json_get_uint(status, "evicted"), json_get_uint(scheduled, "kernel"),
	       json_get_uint(scheduled, "user"));
	json_array_foreach(json_object_get(status, "services"), index, service)
		add_service(table, service);
	return columns_print(table, stdout) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int check_services(const struct options *options, char **names)
{
	json_t *services = json_array();

	for (; *names; names++)
		json_array_append_new(services, json_text(*names));

	json_auto_t *result = call_once(
		options, json_pack("{s:s, s:o}", "command", "check", "services", services));

	return result ? EXIT_SUCCESS : EXIT_FAILURE;
}

int client_status(void *context, char **arguments)
{
	const struct options *options = context;

	if (options->check)
		return check_services(options, arguments);
	if (*arguments)
		return cli_misuse("status takes services only with --check");

	json_auto_t *status = call_once(options, json_pack("{s:s}", "command", "status"));

	if (!status)
		return EXIT_FAILURE;
	return options->json ? print_json(status) : print_status(status);
}

static void add_flow(struct columns *table, const json_t *flow)
{
	static const char *const keys[] = { "service", "protocol", "client", "listen",
					    "backend", "forward",  "state" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		columns_add(table, "%s", json_get_text(flow, keys[i]));
	columns_add(table, "%s",
		    units_duration(json_get_uint(flow, "age_seconds") * NS_PER_S).text);
	columns_add(table, "%s",
		    units_duration(json_get_uint(flow, "expires_seconds") * NS_PER_S).text);
}

/* JSON is written as the pages come, a flow to a line, so that it needs no memory for all. */
int client_flows(void *context, char **arguments)
{
	const struct options *options = context;
	CLEANUP(free) char *socket = find_socket(options);
	CLEANUP(columns_free)
	struct columns *table =
		columns_new("SERVICE|PROTO|CLIENT|LISTEN|BACKEND|FORWARD|STATE|>AGE|>EXPIRES");
	const char *lead = "{\"flows\": [\n";
	json_int_t cursor = 0;

	do {
		json_auto_t *page =
			socket ? call(socket, json_pack("{s:s, s:o, s:b, s:I}", "command", "flows",
							"service", json_text(arguments[0]), "all",
							options->all, "cursor", cursor))
			       : NULL;
		const json_t *flow;
		size_t index;

		if (!page)
			return EXIT_FAILURE;
		json_array_foreach(json_object_get(page, "flows"), index, flow) {
			if (options->json) {
				fputs(lead, stdout);
				json_dumpf(flow, stdout, JSON_ENSURE_ASCII);
			} else {
				add_flow(table, flow);
			}
			lead = ",\n";
		}
		cursor = json_get_uint(page, "next");
	} while (cursor);
	if (options->json)
		printf("%s]}\n", *lead == ',' ? "\n" : lead);
	return !options->json && columns_print(table, stdout) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int client_reload(void *options, UNUSED char **arguments)
{
	json_auto_t *result = call_once(options, json_pack("{s:s}", "command", "reload"));

	if (result)
		puts("reloaded");
	return result ? EXIT_SUCCESS : EXIT_FAILURE;
}

static json_t *call_on_backend(const struct options *options, const char *command, char **arguments)
{
	return call_once(options,
			 json_pack("{s:s, s:o, s:o}", "command", command, "service",
				   json_text(arguments[0]), "backend", json_text(arguments[1])));
}

static int print_backend(const struct options *options, const json_t *backend)
{
	if (!backend)
		return EXIT_FAILURE;
	if (options->json)
		return print_json(backend);
	printf("%s is %s; open flows: %" PRIu64 "\n", json_get_text(backend, "address"),
	       json_get_text(backend, "state"), json_get_uint(backend, "flows"));
	return EXIT_SUCCESS;
}

int client_drain(void *context, char **arguments)
{
	const struct options *options = context;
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

int client_enable(void *options, char **arguments)
{
	json_auto_t *backend = call_on_backend(options, "enable", arguments);

	return print_backend(options, backend);
}

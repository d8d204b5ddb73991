// SPDX-License-Identifier: BSD-2-Clause
#include "commands.h"

#include <inttypes.h>
#include <sys/ioctl.h>

#include "common/daemon/client.h"
#include "common/text.h"
#include "common/config/units.h"
#include "report/counters.h"

#define DEFAULT_LINES 20

#define DPID(options) \
	(&(struct client){ "dpid", NULL, (options)->config, (options)->control, (options)->json })

int command_reload(struct options *options, UNUSED char **arguments)
{
	return client_reload(DPID(options));
}

static int print_status(const json_t *status)
{
	char names[CONFIG_MAX_INTERFACES * (IF_NAMESIZE + 2)] = "";
	const json_t *name;
	size_t i;

	json_array_foreach(json_object_get(status, "interfaces"), i, name)
		text_append(names, sizeof(names), "%s%s", i ? ", " : "", json_string_value(name));
	text_make_printable(names);
	printf("interfaces: %s\nworkers: %" PRIu64 "\nrules: %" PRIu64
	       "\nhold: %s\noverload: %s\n\n",
	       names, json_get_uint(status, "workers"), json_get_uint(status, "rules"),
	       json_get_bool(status, "hold") ? "yes" : "no",
	       json_string_value(json_object_get(status, "overload")) ?: "pass");
	return counters_print(status);
}

int command_status(struct options *options, UNUSED char **arguments)
{
	return client_show(DPID(options), CLIENT_REQUEST("status"), print_status);
}

static void print_table(const json_t *top, const char *key, const char *heading)
{
	char padded[32];
	const struct field fields[] = { { .fields = top_fields, .column = padded }, {} };

	snprintf(padded, sizeof(padded), "%-30s", heading);
	putchar('\n');
	fields_print(fields, json_object_get(top, key), stdout);
}

static void print_top(const json_t *top)
{
	printf("%" PRIu64 " active flows; %" PRIu64 " packets, %" PRIu64 " inspected, %" PRIu64
	       " dropped; %" PRIu64 " copies lost\n",
	       json_get_uint(top, "active_flows"), json_get_uint(top, "packets"),
	       json_get_uint(top, "inspected_packets"), json_get_uint(top, "dropped_packets"),
	       json_get_uint(top, "lost_copies"));
	print_table(top, "protocols", "PROTOCOL");
	print_table(top, "hosts", "HOST");
	print_table(top, "names", "HOST NAME");
	if (json_object_get(top, "subscribers")) {
		putchar('\n');
		fields_print(subscribers_fields, json_object_get(top, "subscribers"), stdout);
	}
}

static uint64_t lines_that_fit(int tables)
{
	struct winsize size;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 || !size.ws_row)
		return DEFAULT_LINES;
	/* Two lines are not a table's, and each table has two besides its rows. */
	return MAX((size.ws_row - 2) / tables - 2, 1);
}

int command_top(struct options *options, UNUSED char **arguments)
{
	bool screen = !options->once && !options->json && isatty(STDOUT_FILENO);
	uint64_t lines = screen ? 0 : DEFAULT_LINES;
	int tables = TOP_KINDS + 1;
	struct error error;

	if (options->lines &&
	    units_parse_uint(options->lines, 1, TOP_MAX_LINES, &lines, &error) < 0)
		return cli_misuse("--lines: %s", error.text);
	for (;;) {
		uint64_t asked_ns = units_now_ns();
		json_auto_t *top = client_ask(
			DPID(options), json_pack("{s:s, s:I}", "command", "top", "lines",
						 (json_int_t)(lines ?: lines_that_fit(tables))));

		if (!top)
			return EXIT_FAILURE;
		if (options->json)
			return json_print(top, stdout) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
		if (screen)
			fputs("\033[H\033[J", stdout);
		print_top(top);
		tables = TOP_KINDS + (json_object_get(top, "subscribers") != NULL);
		if (!screen || fflush(stdout))
			return EXIT_SUCCESS;
		/* With very many flows, asking is work for the daemon: ask less often. */
		sleep(1 + 10 * (units_now_ns() - asked_ns) / NS_PER_S);
	}
}

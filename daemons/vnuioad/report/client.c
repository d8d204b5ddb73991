// SPDX-License-Identifier: BSD-2-Clause
/* The subcommands that talk to the daemon. */
#include "commands.h"

#include "report/status.h"
#include "common/text.h"

#include <string.h>

static void print_lines(const char *text)
{
	CLEANUP(free) char *copy = strdup(text);

	for (char *rest = copy, *line; (line = strsep(&rest, "\n")) && (rest || *line);) {
		text_make_printable(line);
		puts(line);
	}
}

static void print_interrupts(const json_t *nic)
{
	char name[64];

	if (!json_get_uint(nic, "remote_interrupts"))
		return;
	snprintf(name, sizeof(name), "%s", json_get_text(nic, "name"));
	text_make_printable(name);
	printf("%s is on node %.0f, but %.0f of its %.0f interrupts are handled on node ", name,
	       json_get_number(nic, "node"), json_get_number(nic, "remote_interrupts"),
	       json_get_number(nic, "interrupts"));
	status_format_nodes(stdout, json_object_get(nic, "remote_interrupt_nodes"), nic);
	puts("; see /proc/irq/*/smp_affinity_list.");
}

static int print_status(const json_t *status)
{
	const json_t *guests = json_object_get(status, "guests");

	if (json_get_bool(status, "idle"))
		return puts(
			"This host has one NUMA node, so there is nothing to place: vnuioad is idle.");
	if (json_get_bool(status, "dry_run"))
		puts("This is a dry run: placements are only pretended.");
	if (json_get_bool(status, "paused"))
		puts("Paused by \"vnuioad restore\"; \"vnuioad reload\" resumes.");
	if (!json_get_bool(status, "connected"))
		puts("libvirt cannot be reached, so guests can only be released.");
	for (size_t i = 0; i < json_array_size(json_object_get(status, "nics")); i++)
		print_interrupts(json_array_get(json_object_get(status, "nics"), i));
	printf("Distances: %s. Memory accesses: %s (counters: %s).\n\n",
	       json_get_text(status, "distances"), json_get_text(status, "access_source"),
	       json_get_text(status, "counters"));
	if (fields_print(status_node_fields, json_object_get(status, "nodes"), stdout) < 0)
		return -ENOMEM;
	putchar('\n');
	return json_array_size(guests) ? fields_print(status_guest_fields, guests, stdout)
				       : puts("No guest is running.");
}

int command_status(struct options *options, UNUSED char **arguments)
{
	return client_show(VNUIOAD(options), CLIENT_REQUEST("status"), print_status);
}

int command_explain(struct options *options, char **arguments)
{
	json_auto_t *text =
		client_ask(VNUIOAD(options), json_pack("{s:s, s:o}", "command", "explain", "name",
						       json_text(arguments[0])));

	if (!text)
		return EXIT_FAILURE;
	if (!options->json) {
		print_lines(json_string_value(text) ?: "");
		return EXIT_SUCCESS;
	}

	json_auto_t *object =
		json_pack("{s:o, s:O}", "name", json_text(arguments[0]), "explanation", text);

	return json_print(object, stdout) < 0;
}

int command_reload(struct options *options, UNUSED char **arguments)
{
	return client_reload(VNUIOAD(options));
}

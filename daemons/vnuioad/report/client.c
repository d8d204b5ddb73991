// SPDX-License-Identifier: BSD-2-Clause
/* The subcommands that talk to the daemon. */
#include "commands.h"

#include "act/act.h"
#include "observe/load.h"
#include "config/config.h"
#include "common/report/columns.h"
#include "common/daemon/control.h"
#include "common/log.h"
#include "common/daemon/privilege.h"
#include "common/text.h"
#include "common/config/units.h"

#include <string.h>

json_t *client_ask(const struct options *options, json_t *request)
{
	json_auto_t *owned = request;
	struct error error;
	CLEANUP(config_free) struct config *config = config_load(options->config, &error);
	json_t *result = config ? control_call(config->control, json_incref(owned), &error) : NULL;

	if (!result)
		log_failure(&error);
	return result;
}

static void print_lines(const char *text)
{
	CLEANUP(free) char *copy = strdup(text);

	for (char *rest = copy, *line; (line = strsep(&rest, "\n")) && (rest || *line);) {
		text_make_printable(line);
		puts(line);
	}
}

static double number(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

static bool flag(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static void add_share(struct columns *table, double part, double whole)
{
	if (whole > 0)
		columns_add(table, "%.0f%%", 100 * part / whole);
	else
		columns_add(table, "-");
}

static void add_nodes(struct columns *table, const json_t *list)
{
	struct cpuset ids = { 0 };
	const json_t *id;
	size_t i;

	json_array_foreach(list, i, id)
		cpuset_add(&ids, json_integer_value(id));
	columns_add(table, "%s", cpuset_is_empty(&ids) ? "-" : cpuset_text(&ids).text);
}

static void add_nics(struct columns *table, const json_t *nics)
{
	char text[256] = "";
	const json_t *nic;
	size_t i;

	json_array_foreach(nics, i, nic) {
		text_append(text, sizeof(text), "%s%s ", i ? ", " : "", json_get_text(nic, "name"));
		if (json_is_integer(json_object_get(nic, "node")))
			text_append(text, sizeof(text), "(%.0f)", number(nic, "node"));
		else
			text_append(text, sizeof(text), "(unknown)");
	}
	columns_add(table, "%s", *text ? text : "-");
}

static int print_nodes(const json_t *nodes)
{
	CLEANUP(columns_free)
	struct columns *table =
		columns_new(">NODE|>USABLE CPUS|>LOAD|>MEMORY|>USED|>PROMISED|>HUGE PAGES|>USED");
	const json_t *node;
	size_t i;

	json_array_foreach(nodes, i, node) {
		columns_add(table, "%.0f", number(node, "id"));
		columns_add(table, "%.0f", number(node, "usable_cpus"));
		add_share(table, number(node, "busy_cores"), number(node, "usable_cpus"));
		columns_add(table, "%s", units_bytes(number(node, "memory_bytes")).text);
		add_share(table, number(node, "used_bytes"), number(node, "memory_bytes"));
		add_share(table, number(node, "promised_bytes"), number(node, "memory_bytes"));
		columns_add(table, "%s", units_bytes(number(node, "huge_bytes")).text);
		add_share(table, number(node, "huge_used_bytes"), number(node, "huge_bytes"));
	}
	return columns_print(table, stdout);
}

static int print_guests(const json_t *guests)
{
	static const char *const affinities[] = { "cpu_memory", "cpu_nic", "nic_memory" };
	CLEANUP(columns_free)
	struct columns *table = columns_new(
		"GUEST|>PACKETS/S|NIC (NODE)|PLACED|>CORES|>CPU-MEM|>CPU-NIC|>NIC-MEM|ACCESSES BY|STATE");
	const json_t *guest;
	size_t i;

	if (!json_array_size(guests))
		return puts("No guest is running.");
	json_array_foreach(guests, i, guest) {
		const json_t *affinity = json_object_get(guest, "affinity");

		columns_add(table, "%s", json_get_text(guest, "name"));
		columns_add(table, "%.0f", number(guest, "pps"));
		add_nics(table, json_object_get(guest, "nics"));
		add_nodes(table, json_object_get(guest, "nodes"));
		columns_add(table, "%.2f", number(guest, "cores"));
		for (size_t which = 0; which < ARRAY_SIZE(affinities); which++)
			add_share(table, number(affinity, affinities[which]),
				  json_is_number(json_object_get(affinity, affinities[which])));
		columns_add(table, "%s", json_get_text(guest, "access_source"));
		columns_add(table, "%s", json_get_text(guest, "summary"));
	}
	return columns_print(table, stdout);
}

static int print_status(const json_t *status)
{
	if (flag(status, "idle"))
		return puts(
			"This host has one NUMA node, so there is nothing to place: vnuioad is idle.");
	if (flag(status, "dry_run"))
		puts("This is a dry run: placements are only pretended.");
	if (flag(status, "paused"))
		puts("Paused by \"vnuioad restore\"; \"vnuioad reload\" resumes.");
	if (!flag(status, "connected"))
		puts("libvirt cannot be reached, so nothing is moved.");
	printf("Distances: %s. Memory accesses: %s (counters: %s).\n\n",
	       json_get_text(status, "distances"), json_get_text(status, "access_source"),
	       json_get_text(status, "counters"));
	if (print_nodes(json_object_get(status, "nodes")) < 0)
		return -ENOMEM;
	putchar('\n');
	return print_guests(json_object_get(status, "guests"));
}

int command_status(void *context, UNUSED char **arguments)
{
	const struct options *options = context;
	json_auto_t *status = client_ask(options, json_pack("{s:s}", "command", "status"));

	return !status || (options->json ? json_print(status, stdout) : print_status(status)) < 0;
}

int command_explain(void *context, char **arguments)
{
	const struct options *options = context;
	json_auto_t *text = client_ask(options, json_pack("{s:s, s:o}", "command", "explain",
							  "name", json_text(arguments[0])));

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

int command_reload(void *options, UNUSED char **arguments)
{
	json_auto_t *result = client_ask(options, json_pack("{s:s}", "command", "reload"));

	return !result;
}

/* A running daemon would place the guests again at once. Returns whether there was one to pause. */
static bool pause_daemon(const struct config *config)
{
	for (bool told = false;; told = true) {
		struct error absent;
		json_auto_t *answer = control_call(config->control,
						   json_pack("{s:s}", "command", "pause"), &absent);

		if (!json_get_uint(answer, "acting"))
			return flag(answer, "paused");
		if (!told)
			log_info("waiting for the daemon's moves to end");
		usleep(100000);
	}
}

/* After a crash, a slip in the installed file must not leave guests bound. */
static struct config *config_for_restore(const char *path, struct error *error)
{
	struct config *config = config_load(path, error);

	if (config || (path && access(path, F_OK) < 0))
		return config;
	log_warning("%s; going by the defaults", error->text);
	return config_load("/dev/null", error);
}

int command_restore(void *context, UNUSED char **arguments)
{
	const struct options *options = context;
	struct error error;
	CLEANUP(config_free) struct config *config = config_for_restore(options->config, &error);
	CLEANUP(free)
	struct topology *topology = config ? topology_read(options->root ?: "", &error) : NULL;

	if (!topology ||
	    privilege_require(PRIVILEGE(CAP_SYS_NICE) | PRIVILEGE(CAP_SYS_PTRACE), &error) < 0)
		return log_failure(&error);

	struct site site = { options->root ?: "", topology,
			     load_shared_cpus(options->root ?: "", topology, &config->cpus) };
	bool paused = pause_daemon(config);
	int count = act_restore_all(&site, config->uri, &error);

	if (paused)
		log_info("the daemon is paused; \"vnuioad reload\" resumes it");
	if (count < 0)
		return log_failure(&error);
	printf("Restored %d guest%s.\n", count, count == 1 ? "" : "s");
	return EXIT_SUCCESS;
}

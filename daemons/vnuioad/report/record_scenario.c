// SPDX-License-Identifier: BSD-2-Clause
/* Writes what a running daemon sees as a scenario for `simulate`. */
#include "commands.h"

#include "config/scenario.h"
#include "common/config/cli.h"
#include "common/log.h"
#include "common/text.h"
#include "common/config/units.h"

#include <math.h>
#include <string.h>

#define DURATION_MAX_NS (86400 * NS_PER_S)
/* A value is written again once it is this far from the one last written. */
#define CHANGE_SHARE 0.1

/*
 * A section is an object with its lines under "text", and the values that were last written. A file
 * must give each in one piece, so they are gathered until the end.
 */
struct recording {
	json_t *nodes, *guests;
	unsigned int second;
};

PRINTF(2, 3) static void add_line(json_t *section, const char *format, ...)
{
	char line[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	text_make_printable(line);
	json_array_append_new(json_object_get(section, "text"), json_text(line));
}

static json_t *new_section(json_t *sections, const char *key)
{
	json_object_set_new(sections, key, json_pack("{s:[]}", "text"));
	return json_object_get(sections, key);
}

/* Adds "KEY = VALUE SUFFIX from TIME" if the value has changed by more than `least`. */
static void track(const struct recording *recording, json_t *section, const char *key,
		  const char *suffix, double value, double least)
{
	char name[64];

	snprintf(name, sizeof(name), "%s%s", key, suffix);

	double last = json_get_number(section, name);

	value = fmax(value, 0);
	if (fabs(value - last) <= fmax(least, CHANGE_SHARE * last))
		return;
	json_object_set_new(section, name, json_real(value));
	add_line(section, "%s = %.*f%s from %us", key, least < 1 ? 2 : 0, value, suffix,
		 recording->second);
}

static json_t *open_guest(struct recording *recording, const json_t *guest)
{
	json_t *section = new_section(recording->guests, json_get_text(guest, "uuid")), *amount;
	const json_t *runs_on = json_array_get(json_object_get(guest, "running_on"), 0);
	char name[SCENARIO_NAME_MAX];
	const char *id;

	snprintf(name, sizeof(name), "%s", json_get_text(guest, "name"));
	for (char *at = name; (at = strpbrk(at, "[]\"")); at++)
		*at = '_';
	add_line(section, "[guest \"%s\"]", name);
	add_line(section, "vcpus = %.0f", fmax(json_get_number(guest, "vcpus"), 1));
	add_line(section, "memory = %.0fMiB", json_get_number(guest, "memory_bytes") / 0x1p20);
	if (json_get_number(guest, "cells") > 1)
		add_line(section, "cells = %.0f", fmin(json_get_number(guest, "cells"), NODES_MAX));
	if (json_get_bool(guest, "huge_pages"))
		add_line(section, "huge_pages = yes");
	if (json_get_bool(guest, "memory_fixed"))
		add_line(section, "vfio = yes");
	if (json_get_bool(guest, "left_alone"))
		add_line(section, "pinned = yes");
	json_object_foreach(json_object_get(guest, "range_cores"), id, amount) {
		if (json_number_value(amount) > 0)
			add_line(section, "range = %.0f on %s", json_number_value(amount), id);
	}
	if (runs_on)
		add_line(section, "runs_on = %.0f", json_number_value(runs_on));
	if (json_array_size(json_object_get(guest, "nodes")) == 1)
		add_line(section, "placed = yes");
	json_object_foreach(json_object_get(guest, "resident_bytes"), id, amount) {
		if (json_number_value(amount) > 0)
			add_line(section, "resident = %.0fKiB on %s",
				 json_number_value(amount) / 1024, id);
	}
	return section;
}

static void track_guest(struct recording *recording, const json_t *guest)
{
	json_t *section = json_object_get(recording->guests, json_get_text(guest, "uuid")), *pps;
	double unknown = json_get_number(guest, "pps");
	const char *id;
	char suffix[32];

	if (!section && strcmp(json_get_text(guest, "state"), "starting") == 0)
		return;
	section = section ?: open_guest(recording, guest);
	track(recording, section, "cpu", "",
	      json_get_number(guest, "cores") + json_get_number(guest, "waiting_cores"), 0.02);
	json_object_foreach(json_object_get(guest, "pps_by_node"), id, pps) {
		snprintf(suffix, sizeof(suffix), " on node%s", id);
		track(recording, section, "traffic", suffix, json_number_value(pps), 10);
		unknown -= json_number_value(pps);
	}
	track(recording, section, "traffic", " on unknown", unknown, 10);
}

static void add_node_list(json_t *section, const json_t *node, const char *key)
{
	const json_t *list = json_object_get(node, key);
	struct cpuset ids = { 0 };

	for (size_t i = 0; i < json_array_size(list); i++)
		cpuset_add(&ids, json_integer_value(json_array_get(list, i)));
	if (cpuset_count(&ids) > 1)
		add_line(section, "%s = %s", key, cpuset_text(&ids).text);
}

static json_t *open_node(struct recording *recording, const char *id, const json_t *node)
{
	json_t *section = new_section(recording->nodes, id), *distance;
	char distances[8 * NODES_MAX] = "";
	const char *other;

	json_object_foreach(json_object_get(node, "distances"), other, distance)
		text_append(distances, sizeof(distances), " %.0f", json_number_value(distance));
	add_line(section, "[nic node%s]", id);
	add_line(section, "node = %s", id);
	add_line(section, "[node %s]", id);
	add_line(section, "cpus = %.0f", json_get_number(node, "usable_cpus"));
	if (json_get_number(node, "usable_cores") > 0)
		add_line(section, "cores = %.0f", json_get_number(node, "usable_cores"));
	if (json_get_number(node, "pinned_cores") > 0)
		add_line(section, "pinned_cores = %.0f", json_get_number(node, "pinned_cores"));
	add_node_list(section, node, "socket");
	add_node_list(section, node, "cache");
	add_line(section, "memory = %.0fMiB", json_get_number(node, "memory_bytes") / 0x1p20);
	add_line(section, "huge_pages = %.0fMiB", json_get_number(node, "huge_bytes") / 0x1p20);
	add_line(section, "distances =%s", distances);
	return section;
}

/* A node's other work is what its guests do not account for. */
static void track_node(struct recording *recording, const json_t *node, const json_t *guests)
{
	double cores = json_get_number(node, "busy_cores"),
	       bytes = json_get_number(node, "used_bytes");
	const json_t *guest;
	char id[16];
	size_t i;

	snprintf(id, sizeof(id), "%.0f", json_get_number(node, "id"));
	json_array_foreach(guests, i, guest) {
		cores -= json_get_number(json_object_get(guest, "cores_by_node"), id);
		if (!json_get_bool(guest, "huge_pages"))
			bytes -= json_get_number(json_object_get(guest, "resident_bytes"), id);
	}

	json_t *section = json_object_get(recording->nodes, id) ?: open_node(recording, id, node);

	track(recording, section, "other_cpu", "", cores, 0.05);
	track(recording, section, "other_memory", "MiB", bytes / 0x1p20, 16);
}

static void print_sections(json_t *sections)
{
	json_t *section, *line;
	const char *key;
	size_t i;

	json_object_foreach(sections, key, section) {
		putchar('\n');
		json_array_foreach(json_object_get(section, "text"), i, line)
			puts(json_string_value(line));
	}
}

static void print_recording(const struct recording *recording)
{
	const char *id, *separator = "";
	json_t *section;

	printf("[scenario]\nversion = %d\nduration = %us\nnodes = ", SCENARIO_VERSION,
	       recording->second);
	json_object_foreach(recording->nodes, id, section) {
		printf("%s%s", separator, id);
		separator = ",";
	}
	printf("\n\n[nic unknown]\nnode = unknown\n");
	print_sections(recording->nodes);
	print_sections(recording->guests);
}

int command_record(struct options *options, UNUSED char **arguments)
{
	json_auto_t *nodes = json_object(), *guests = json_object();
	struct recording recording = { nodes, guests, 0 };
	uint64_t duration_ns;
	struct error error;

	if (units_parse_duration(options->duration ?: "60s", NS_PER_S, DURATION_MAX_NS,
				 &duration_ns, &error) < 0)
		return cli_misuse("--duration: %s", error.text);
	for (; recording.second < duration_ns / NS_PER_S; recording.second++) {
		if (recording.second)
			sleep(1);

		json_auto_t *status = client_ask(VNUIOAD(options), CLIENT_REQUEST("status"));
		const json_t *item;
		size_t i;

		if (!status)
			break;
		if (recording.second % 10 == 0)
			log_info("recording: %llu s left",
				 duration_ns / NS_PER_S - recording.second);
		json_array_foreach(json_object_get(status, "nodes"), i, item)
			track_node(&recording, item, json_object_get(status, "guests"));
		json_array_foreach(json_object_get(status, "guests"), i, item)
			track_guest(&recording, item);
	}
	if (recording.second)
		print_recording(&recording);
	return recording.second < duration_ns / NS_PER_S;
}

// SPDX-License-Identifier: BSD-2-Clause
#include "config/scenario.h"

#include "config/config.h"
#include "decide/placement.h"
#include "common/config/units.h"
#include "common/text.h"

#include <ctype.h>
#include <string.h>

#define DURATION_MAX_NS (7 * 86400 * NS_PER_S)
#define BYTES_MAX 0x1p60

/* Every section fills the reader itself, since most values name nodes or NICs that it knows. */
struct reader {
	struct scenario scenario;
	struct topology *topology;
	bool root_given;
	uint32_t version;
	int node;		     /* of the open [node] */
	struct topology_nic *nic;    /* the open [nic] */
	struct scenario_guest guest; /* the open [guest] */
	bool huge_pages, pinned, placed;
	uint32_t cores; /* of the open [node]; 0 unless given */
	nodemask described;
};

static int parse_bytes(const struct conf_value *value, void *bytes, struct error *error)
{
	static const char prefixes[] = "kmgt";
	char *text = value->text, *unit = text + strspn(text, "0123456789.");
	char *word = unit + text_span_blank(unit);
	const char *prefix = *word ? strchr(prefixes, tolower((unsigned char)*word)) : NULL;
	const char *rest = word + !!prefix;

	if (unit == text || (*rest && strcasecmp(rest, "B") != 0 && strcasecmp(rest, "iB") != 0) ||
	    (!*word && strtod(text, NULL) != 0))
		return error_set(error, EINVAL, "\"%.64s\" is not a size such as 512MiB or 4GiB",
				 text);

	double scale = prefix ? (double)(1ULL << 10 * (prefix - prefixes + 1)) : 1;

	*unit = '\0';
	if (units_parse_real(text, 0, BYTES_MAX / scale, bytes, error) < 0)
		return -EINVAL;
	*(double *)bytes *= scale;
	return 0;
}

static int parse_node(const struct reader *reader, const char *text, struct error *error)
{
	uint64_t id;

	if (units_parse_uint(text, 0, CPUSET_MAX - 1, &id, error) < 0)
		return -EINVAL;

	int node = topology_index_of_id(reader->topology, id);

	return node >= 0 ? node : error_set(error, EINVAL, "the machine has no node %s", text);
}

/* Cuts " WORD REST" from the end of the text, and returns REST, or NULL. */
static char *cut_at(char *text, const char *word)
{
	size_t length = strlen(word);

	for (char *at = text; *at; at++) {
		char *next = at + text_span_blank(at);

		if (next > at && strncasecmp(next, word, length) == 0 &&
		    text_span_blank(next + length)) {
			*at = '\0';
			return text_trim(next + length);
		}
	}
	return NULL;
}

static struct topology_nic *find_nic(struct topology *topology, const char *name)
{
	for (int i = 0; i < topology->nic_count; i++) {
		if (strcmp(topology->nics[i].name, name) == 0)
			return &topology->nics[i];
	}
	return NULL;
}

static int aim_traffic(struct reader *reader, char *text, struct change *change,
		       struct error *error)
{
	const char *name = cut_at(text, "on");
	const struct topology_nic *nic = name ? find_nic(reader->topology, name) : NULL;

	if (!name)
		return error_set(error, EINVAL, "name the NIC, as in \"50000 on eth0 from 10s\"");
	if (!nic)
		return error_set(error, EINVAL,
				 "the machine has no NIC %.64s; add a [nic %.64s] section above",
				 name, name);
	change->nic = nic - reader->topology->nics;
	change->node = topology_index_of_id(reader->topology, nic->node);
	if (change->node >= 0)
		change->node = placement_nearest_with_cpus(reader->topology, change->node);
	return 0;
}

/* "VALUE [on NIC] [from TIME]". The key's `min` holds the kind. */
static int read_change(const struct conf_value *value, void *field, struct error *error)
{
	struct reader *reader = field;
	struct scenario *scenario = &reader->scenario;
	struct change *change =
		array_append(&scenario->changes, &scenario->change_count, sizeof(*change));
	const char *from = cut_at(value->text, "from");

	if (!change)
		return error_no_memory(error);
	*change =
		(struct change){ 0, value->key->min, scenario->guest_count, .node = reader->node };
	if ((from && units_parse_duration(from, 0, DURATION_MAX_NS, &change->at_ns, error) < 0) ||
	    (change->kind == CHANGE_TRAFFIC && aim_traffic(reader, value->text, change, error) < 0))
		return -EINVAL;
	if (change->kind == CHANGE_OTHER_MEMORY)
		return parse_bytes(value, &change->value, error);
	return units_parse_real(value->text, 0, value->key->max, &change->value, error);
}

static void take_machine(struct reader *reader)
{
	struct snapshot *machine = &reader->scenario.machine;
	const struct topology *topology = reader->topology;

	*machine = (struct snapshot){ .node_count = topology->node_count };
	for (int i = 0; i < topology->node_count; i++) {
		struct cpuset cpus = topology->nodes[i].cpus;

		cpuset_subtract(&cpus, &topology->isolated);
		machine->nodes[i].id = topology->nodes[i].id;
		machine->nodes[i].cpus = cpuset_count(&cpus);
		machine->nodes[i].cores = topology_count_cores(topology, &cpus);
		machine->nodes[i].socket = topology->nodes[i].socket;
		machine->nodes[i].cache = topology->nodes[i].cache;
		machine->nodes[i].capacity_bytes[0] = topology->nodes[i].memory_bytes;
		memcpy(machine->nodes[i].distances, topology->nodes[i].distances,
		       sizeof(machine->nodes[i].distances));
	}
}

static int read_nodes(const struct conf_value *value, void *field, struct error *error)
{
	struct reader *reader = field;
	struct topology *topology = reader->topology;
	struct cpuset ids;

	if (cpuset_parse(value->text, &ids, error) < 0)
		return -EINVAL;
	if (cpuset_is_empty(&ids) || cpuset_count(&ids) > NODES_MAX)
		return error_set(error, EINVAL, "a machine has 1 to %d nodes", NODES_MAX);
	if (reader->root_given)
		return 0;
	memset(topology, 0, sizeof(*topology));
	CPUSET_FOREACH(id, &ids) {
		struct topology_node *node = &topology->nodes[topology->node_count];

		node->id = id;
		for (int other = 0; other < NODES_MAX; other++)
			node->distances[other] = other == topology->node_count ? 10 : 20;
		topology->node_count++;
	}
	take_machine(reader);
	return 0;
}

static struct node_state *open_state(struct reader *reader)
{
	return &reader->scenario.machine.nodes[reader->node];
}

static int read_cpus(const struct conf_value *value, void *field, struct error *error)
{
	struct reader *reader = field;
	int result = conf_u32(value, &open_state(reader)->cpus, error);

	open_state(reader)->cores = open_state(reader)->cpus;
	reader->topology->nodes[reader->node].cpus =
		(struct cpuset){ { open_state(reader)->cpus > 0 } };
	return result;
}

static int read_pinned_cores(const struct conf_value *value, void *field, struct error *error)
{
	return conf_u32(value, &open_state(field)->pinned_cores, error);
}

static int parse_nodes(const struct reader *reader, const char *text, nodemask *nodes,
		       struct error *error)
{
	struct cpuset ids;

	if (cpuset_parse(text, &ids, error) < 0)
		return -EINVAL;
	*nodes = 0;
	CPUSET_FOREACH(id, &ids) {
		int node = topology_index_of_id(reader->topology, id);

		if (node < 0)
			return error_set(error, EINVAL, "the machine has no node %d", id);
		*nodes |= NODE_BIT(node);
	}
	return 0;
}

static int read_socket(const struct conf_value *value, void *field, struct error *error)
{
	return parse_nodes(field, value->text, &open_state(field)->socket, error);
}

static int read_cache(const struct conf_value *value, void *field, struct error *error)
{
	return parse_nodes(field, value->text, &open_state(field)->cache, error);
}

/* The key's `min` holds the pool. */
static int read_capacity(const struct conf_value *value, void *field, struct error *error)
{
	return parse_bytes(value, &open_state(field)->capacity_bytes[value->key->min], error);
}

static int read_distances(const struct conf_value *value, void *field, struct error *error)
{
	struct reader *reader = field;
	char *list = value->text;
	int count = 0;

	for (const char *item; (item = conf_next_item(&list)); count++) {
		uint64_t distance;

		if (units_parse_uint(item, 1, 65535, &distance, error) < 0)
			return -EINVAL;
		if (count < NODES_MAX) {
			open_state(reader)->distances[count] = distance;
			reader->topology->nodes[reader->node].distances[count] = distance;
		}
	}
	if (count != reader->topology->node_count)
		return error_set(error, EINVAL, "give one for each of the %d nodes",
				 reader->topology->node_count);
	return 0;
}

static int read_nic_node(const struct conf_value *value, void *field, struct error *error)
{
	struct reader *reader = field;

	reader->nic->node = -1;
	if (strcasecmp(value->text, "unknown") == 0)
		return 0;

	int node = parse_node(reader, value->text, error);

	if (node >= 0)
		reader->nic->node = reader->topology->nodes[node].id;
	return MIN(node, 0);
}

/* "SIZE on NODE" */
static int read_resident(const struct conf_value *value, void *field, struct error *error)
{
	struct reader *reader = field;
	const char *id = cut_at(value->text, "on");
	int node = id ? parse_node(reader, id, error)
		      : error_set(error, EINVAL, "name the node, as in \"4GiB on 0\"");

	if (node < 0)
		return node;
	return parse_bytes(value, &reader->guest.start.resident_bytes[node], error);
}

/* "CORES on NODE" */
static int read_range(const struct conf_value *value, void *field, struct error *error)
{
	struct reader *reader = field;
	const char *id = cut_at(value->text, "on");
	int node = id ? parse_node(reader, id, error)
		      : error_set(error, EINVAL, "name the node, as in \"8 on 0\"");
	uint64_t cores;

	if (node < 0 || units_parse_uint(value->text, 1, CPUSET_MAX, &cores, error) < 0)
		return -EINVAL;
	reader->guest.start.ranged = true;
	reader->guest.start.range_cores[node] =
		MIN(cores, reader->scenario.machine.nodes[node].cores);
	return 0;
}

static int read_runs_on(const struct conf_value *value, void *field, struct error *error)
{
	struct reader *reader = field;

	reader->guest.runs_on = parse_node(reader, value->text, error);
	return MIN(reader->guest.runs_on, 0);
}

static void *open_scenario(void *context, UNUSED const char *name, UNUSED int line,
			   struct error *error)
{
	struct reader *reader = context;

	if (!reader->described && !reader->nic && !reader->scenario.guest_count)
		return reader;
	return error_null(error, "[scenario] must come first");
}

static int close_scenario(void *context, UNUSED void *object, struct error *error)
{
	if (((struct reader *)context)->version <= SCENARIO_VERSION)
		return 0;
	return error_set(error, EINVAL, "this vnuioad reads scenarios up to version %d",
			 SCENARIO_VERSION);
}

static void *open_node(void *context, const char *name, UNUSED int line, struct error *error)
{
	struct reader *reader = context;

	reader->node = parse_node(reader, name, error);
	if (reader->node < 0)
		return NULL;
	if (reader->scenario.guest_count || reader->described & NODE_BIT(reader->node))
		return error_null(error, "describe each node once, above the guests");
	reader->described |= NODE_BIT(reader->node);
	reader->cores = 0;
	return reader;
}

static int close_node(void *context, UNUSED void *object, struct error *error)
{
	struct reader *reader = context;
	struct node_state *node = open_state(reader);

	if (reader->cores > node->cpus)
		return error_set(error, EINVAL, "%u cores need at least as many cpus, not %u",
				 reader->cores, node->cpus);
	node->cores = reader->cores ?: node->cores;
	return 0;
}

static void *open_nic(void *context, const char *name, UNUSED int line, struct error *error)
{
	struct reader *reader = context;
	struct topology *topology = reader->topology;

	reader->nic = find_nic(topology, name);
	if (reader->scenario.guest_count || strlen(name) >= IF_NAMESIZE ||
	    (!reader->nic && topology->nic_count == TOPOLOGY_NICS_MAX))
		return error_null(
			error,
			"there may be %d NICs, above the guests, with names of up to %d bytes",
			TOPOLOGY_NICS_MAX, IF_NAMESIZE - 1);
	reader->nic = reader->nic ?: &topology->nics[topology->nic_count++];
	snprintf(reader->nic->name, sizeof(reader->nic->name), "%s", name);
	return reader;
}

static void *open_guest(void *context, const char *name, UNUSED int line, struct error *error)
{
	struct reader *reader = context;

	if (reader->scenario.guest_count == SCENARIO_GUESTS_MAX)
		return error_null(error, "a scenario may have %d guests", SCENARIO_GUESTS_MAX);
	reader->guest = (struct scenario_guest){ .start = { .vcpus = 1 }, .runs_on = -1 };
	reader->huge_pages = reader->pinned = reader->placed = false;
	snprintf(reader->guest.name, sizeof(reader->guest.name), "%s", name);
	return reader;
}

/* Unless the file says otherwise, all its memory is in use, where it runs. */
static void assume_resident(const struct snapshot *machine, struct scenario_guest *guest)
{
	nodemask nodes = 0;

	for (int node = 0; node < machine->node_count; node++) {
		if (guest->start.resident_bytes[node] > 0)
			return;
		if (machine->nodes[node].capacity_bytes[guest->start.pool] > 0)
			nodes |= NODE_BIT(node);
	}
	if (guest->runs_on >= 0 && nodes & NODE_BIT(guest->runs_on))
		nodes = NODE_BIT(guest->runs_on);
	NODES_FOREACH(node, nodes)
		guest->start.resident_bytes[node] =
			guest->start.memory_bytes / __builtin_popcountll(nodes);
}

static int close_guest(void *context, UNUSED void *object, struct error *error)
{
	struct reader *reader = context;
	struct scenario_guest *guest = &reader->guest;

	if (reader->placed && guest->runs_on < 0)
		return error_set(error, EINVAL, "\"placed\" needs \"runs_on\"");
	if (reader->placed)
		guest->start.placement =
			(struct placement){ NODE_BIT(guest->runs_on), guest->runs_on };
	guest->start.pool = reader->huge_pages;
	guest->start.skip = reader->pinned ? SKIP_PINNED : SKIP_NONE;
	assume_resident(&reader->scenario.machine, guest);

	struct scenario_guest *added = array_append(&reader->scenario.guests,
						    &reader->scenario.guest_count, sizeof(*added));

	if (!added)
		return error_no_memory(error);
	*added = *guest;
	return 0;
}

#define AT(field) .offset = offsetof(struct reader, field)

static const struct conf_key scenario_keys[] = {
	{ "version", conf_u32, AT(version), .min = 1, .max = UINT32_MAX },
	{ "duration", conf_duration, AT(scenario.duration_ns), .min = NS_PER_S,
	  .max = DURATION_MAX_NS },
	{ "noise", config_share, AT(scenario.noise) },
	{ "seed", conf_u32, AT(scenario.seed), .max = UINT32_MAX },
	{ "nodes", read_nodes, .offset = 0 },
	{ 0 },
};

static const struct conf_key node_keys[] = {
	{ "cpus", read_cpus, .max = CPUSET_MAX },
	{ "cores", conf_u32, AT(cores), .min = 1, .max = CPUSET_MAX },
	{ "pinned_cores", read_pinned_cores, .max = CPUSET_MAX },
	{ "socket", read_socket, .offset = 0 },
	{ "cache", read_cache, .offset = 0 },
	{ "memory", read_capacity, .min = 0 },
	{ "huge_pages", read_capacity, .min = 1 },
	{ "distances", read_distances, .offset = 0 },
	{ "other_cpu", read_change, .min = CHANGE_OTHER_CPU, .max = CPUSET_MAX, .repeats = true },
	{ "other_memory", read_change, .min = CHANGE_OTHER_MEMORY, .repeats = true },
	{ 0 },
};

static const struct conf_key nic_keys[] = {
	{ "node", read_nic_node, .required = true },
	{ 0 },
};

static const struct conf_key guest_keys[] = {
	{ "vcpus", conf_u32, AT(guest.start.vcpus), .min = 1, .max = CPUSET_MAX },
	{ "memory", parse_bytes, AT(guest.start.memory_bytes), .required = true },
	{ "cells", conf_u32, AT(guest.start.cells), .max = NODES_MAX },
	{ "huge_pages", conf_bool, AT(huge_pages) },
	{ "vfio", conf_bool, AT(guest.start.memory_fixed) },
	{ "pinned", conf_bool, AT(pinned) },
	{ "range", read_range, .repeats = true },
	{ "runs_on", read_runs_on, .offset = 0 },
	{ "placed", conf_bool, AT(placed) },
	{ "resident", read_resident, .repeats = true },
	{ "cpu", read_change, .min = CHANGE_CPU, .max = CPUSET_MAX, .repeats = true },
	{ "traffic", read_change, .min = CHANGE_TRAFFIC, .max = 10000000000, .repeats = true },
	{ 0 },
};

static const struct conf_section sections[] = {
	{ "scenario", false, scenario_keys, open_scenario, close_scenario },
	{ "node", true, node_keys, open_node, close_node },
	{ "nic", true, nic_keys, .open = open_nic },
	{ "guest", true, guest_keys, open_guest, close_guest },
	{ 0 },
};

static int compare_changes(const void *first, const void *second)
{
	const struct change *a = first, *b = second;

	if (a->at_ns != b->at_ns)
		return a->at_ns < b->at_ns ? -1 : 1;
	return (a->order > b->order) - (a->order < b->order);
}

void scenario_sort(struct scenario *scenario)
{
	for (size_t i = 0; i < scenario->change_count; i++)
		scenario->changes[i].order = i;
	if (scenario->changes)
		qsort(scenario->changes, scenario->change_count, sizeof(struct change),
		      compare_changes);
}

struct scenario *scenario_load(const char *path, const char *root, struct error *error)
{
	CLEANUP(free) struct topology *topology = topology_read(root ?: "", error);
	CLEANUP(scenario_free) struct scenario *scenario = error_calloc(sizeof(*scenario), error);
	struct reader reader = { { .duration_ns = 300 * NS_PER_S }, topology, .root_given = root };

	if (!topology || !scenario)
		return NULL;
	take_machine(&reader);

	int result = conf_load(path, sections, &reader, error);

	*scenario = reader.scenario;
	if (result == 0 && !reader.version && !scenario->guest_count)
		result = error_set(error, EINVAL, "%s: it has no [guest NAME] section", path);
	scenario_sort(scenario);
	return result < 0 ? NULL : TAKE(scenario);
}

void scenario_free(struct scenario *scenario)
{
	if (!scenario)
		return;
	free(scenario->guests);
	free(scenario->changes);
	free(scenario);
}

// SPDX-License-Identifier: BSD-2-Clause
/* `topology` and `calibrate`. */
#include "commands.h"

#include "observe/calibration.h"
#include "common/report/columns.h"
#include "common/log.h"
#include "common/text.h"
#include "common/config/units.h"

/* Several times any last-level cache of one node's CPU. */
#define CALIBRATION_BYTES (1024 << 20)

static struct cpuset ids_of(const struct topology *topology, nodemask nodes)
{
	struct cpuset ids = { 0 };

	NODES_FOREACH(node, nodes)
		cpuset_add(&ids, topology->nodes[node].id);
	return ids;
}

static json_t *node_json(const struct topology *topology, const struct topology_node *node)
{
	json_t *cpus = json_array(), *distances = json_object();
	char id[16];

	CPUSET_FOREACH(cpu, &node->cpus)
		json_array_append_new(cpus, json_integer(cpu));
	for (int other = 0; other < topology->node_count; other++) {
		snprintf(id, sizeof(id), "%d", topology->nodes[other].id);
		json_object_set_new(distances, id, json_integer(node->distances[other]));
	}
	return json_pack("{s:i, s:o, s:I, s:o}", "id", node->id, "cpus", cpus, "memory_bytes",
			 (json_int_t)node->memory_bytes, "distances", distances);
}

static int print_json(const struct topology *topology)
{
	json_t *nodes = json_array(), *nics = json_array();

	for (int i = 0; i < topology->node_count; i++)
		json_array_append_new(nodes, node_json(topology, &topology->nodes[i]));
	ARRAY_FOREACH(nic, topology->nics, topology->nic_count)
		json_array_append_new(
			nics, json_pack("{s:o, s:o}", "name", json_text(nic->name), "node",
					nic->node < 0 ? json_null() : json_integer(nic->node)));

	json_auto_t *root = json_pack("{s:o, s:o}", "nodes", nodes, "nics", nics);

	return json_print(root, stdout);
}

static int print_nodes(const struct topology *topology)
{
	CLEANUP(columns_free)
	struct columns *table = columns_new(">NODE|CPUS|>CORES|>MEMORY|SOCKET'S NODES|DISTANCES");

	ARRAY_FOREACH(node, topology->nodes, topology->node_count) {
		char distances[8 * TOPOLOGY_NODES_MAX] = "";
		struct cpuset socket = ids_of(topology, node->socket);

		for (int other = 0; other < topology->node_count; other++)
			text_append(distances, sizeof(distances), "%s%u", other ? " " : "",
				    node->distances[other]);
		columns_add(table, "%d", node->id);
		columns_add(table, "%s",
			    cpuset_is_empty(&node->cpus) ? "none" : cpuset_text(&node->cpus).text);
		columns_add(table, "%d", topology_count_cores(topology, &node->cpus));
		columns_add(table, "%s",
			    node->memory_bytes ? units_bytes(node->memory_bytes).text : "none");
		columns_add(table, "%s", node->socket ? cpuset_text(&socket).text : "-");
		columns_add(table, "%s", distances);
	}
	return columns_print(table, stdout);
}

static int print_tables(const struct topology *topology)
{
	CLEANUP(columns_free) struct columns *table = columns_new("NIC|NODE");

	if (print_nodes(topology) < 0)
		return -ENOMEM;
	if (!cpuset_is_empty(&topology->isolated))
		printf("\nIsolated CPUs: %s\n", cpuset_text(&topology->isolated).text);
	putchar('\n');
	ARRAY_FOREACH(nic, topology->nics, topology->nic_count) {
		columns_add(table, "%s", nic->name);
		if (nic->node < 0)
			columns_add(table, "unknown");
		else
			columns_add(table, "%d", nic->node);
	}
	return topology->nic_count ? columns_print(table, stdout) : puts("No physical NIC.");
}

int command_topology(struct options *options, UNUSED char **arguments)
{
	struct error error;
	CLEANUP(free) struct topology *topology = topology_read(options->root ?: "", &error);

	if (!topology)
		return log_failure(&error);
	return (options->json ? print_json(topology) : print_tables(topology)) < 0;
}

static int print_latencies(const struct topology *firmware, const struct topology *measured,
			   const struct calibration *calibration)
{
	CLEANUP(columns_free)
	struct columns *table =
		columns_new(">CPUS OF|>MEMORY OF|>LATENCY|>DISTANCE|>FIRMWARE SAYS");

	for (int from = 0; from < firmware->node_count; from++) {
		for (int to = 0; to < firmware->node_count; to++) {
			if (calibration->latency_ns[from][to] <= 0)
				continue;
			columns_add(table, "%d", firmware->nodes[from].id);
			columns_add(table, "%d", firmware->nodes[to].id);
			columns_add(table, "%.0f ns", calibration->latency_ns[from][to]);
			columns_add(table, "%u", measured->nodes[from].distances[to]);
			columns_add(table, "%u", firmware->nodes[from].distances[to]);
		}
	}
	return columns_print(table, stdout);
}

int command_calibrate(struct options *options, UNUSED char **arguments)
{
	struct calibration calibration = { 0 };
	struct error error;
	CLEANUP(config_free) struct config *config = config_load(options->config, &error);
	CLEANUP(free) struct topology *firmware = config ? topology_read("", &error) : NULL;
	CLEANUP(free) struct topology *measured = firmware ? topology_read("", &error) : NULL;

	if (!measured || calibration_measure(firmware, CALIBRATION_BYTES, &calibration, &error) < 0)
		return log_failure(&error);
	calibration_scale(&calibration, measured);
	if ((options->json ? print_json(measured)
			   : print_latencies(firmware, measured, &calibration)) < 0)
		return EXIT_FAILURE;
	if (options->dry_run)
		return EXIT_SUCCESS;
	if (calibration_save(config->calibration, firmware, &calibration, &error) < 0)
		return log_failure(&error);
	log_info("saved in %s, for vnuioad's next start", config->calibration);
	return EXIT_SUCCESS;
}

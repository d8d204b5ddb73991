// SPDX-License-Identifier: BSD-2-Clause
#include "common/virt/topology.h"

#include "common/sysfs.h"

#include <limits.h>
#include <string.h>

#define CPUS "%s/sys/devices/system/cpu"
#define CACHE CPUS "/cpu%d/cache/index%d"
#define NODES "%s/sys/devices/system/node"
#define LOCAL_DISTANCE 10
#define REMOTE_DISTANCE 20

static int read_node(struct topology *topology, const char *root, int index, struct error *error)
{
	struct topology_node *node = &topology->nodes[index];
	char text[4096], *at = text;

	/* Some machines have only the mask, and on others the list names absent CPUs. */
	if (sysfs_read(text, sizeof(text), NODES "/node%d/cpumap", root, node->id) < 0)
		cpuset_read(&node->cpus, NODES "/node%d/cpulist", root, node->id);
	else if (cpuset_parse_mask(text, &node->cpus, error) < 0)
		return error_prefix(error, EINVAL, NODES "/node%d/cpumap", root, node->id);
	cpuset_and(&node->cpus, &topology->online);

	sysfs_read(text, sizeof(text), NODES "/node%d/meminfo", root, node->id);
	node->memory_bytes = sysfs_kib_after(text, "MemTotal:");

	sysfs_read(text, sizeof(text), NODES "/node%d/distance", root, node->id);
	for (int i = 0; i < topology->node_count; i++)
		node->distances[i] =
			strtoul(at, &at, 10) ?: (i == index ? LOCAL_DISTANCE : REMOTE_DISTANCE);
	return 0;
}

static void assume_one_node(struct topology *topology, const char *root)
{
	char text[256];

	sysfs_read(text, sizeof(text), "%s/proc/meminfo", root);
	topology->node_count = 1;
	topology->nodes[0].cpus = topology->online;
	topology->nodes[0].memory_bytes = sysfs_kib_after(text, "MemTotal:");
	topology->nodes[0].distances[0] = LOCAL_DISTANCE;
}

static int read_nodes(struct topology *topology, const char *root, struct error *error)
{
	CLEANUP(closedir) DIR *folder = sysfs_open_folder(NODES, root);
	struct cpuset ids = { 0 };

	for (struct dirent *entry; folder && (entry = readdir(folder));)
		cpuset_add(&ids, sysfs_numbered(entry->d_name, "node", ""));
	if (cpuset_count(&ids) > TOPOLOGY_NODES_MAX)
		return error_set(error, E2BIG, "the machine has %d nodes; at most %d are supported",
				 cpuset_count(&ids), TOPOLOGY_NODES_MAX);
	CPUSET_FOREACH(id, &ids)
		topology->nodes[topology->node_count++].id = id;
	for (int i = 0; i < topology->node_count; i++) {
		if (read_node(topology, root, i, error) < 0)
			return -EINVAL;
	}
	if (!topology->node_count)
		assume_one_node(topology, root);
	return 0;
}

/* The CPU, with those in NAME_list or in the mask NAME. Old kernels have only the mask. */
static struct cpuset read_sharers(const char *root, int cpu, const char *name)
{
	struct cpuset cpus = { 0 };
	struct error ignored;
	char text[4096];

	if (cpuset_read(&cpus, CPUS "/cpu%d/topology/%s_list", root, cpu, name) < 0 &&
	    sysfs_read(text, sizeof(text), CPUS "/cpu%d/topology/%s", root, cpu, name) >= 0)
		cpuset_parse_mask(text, &cpus, &ignored);
	cpuset_add(&cpus, cpu);
	return cpus;
}

static void read_cores(struct topology *topology, const char *root)
{
	CPUSET_FOREACH(cpu, &topology->online) {
		struct cpuset siblings = read_sharers(root, cpu, "thread_siblings");

		if (cpuset_count(&siblings) == 1)
			siblings = read_sharers(root, cpu, "core_cpus");
		topology->core_of[cpu] = cpuset_next(&siblings, 0);
	}
}

static struct cpuset read_l3_sharers(const char *root, int cpu)
{
	struct cpuset cpus = { 0 };
	long long level;

	for (int index = 0; (level = sysfs_number(0, CACHE "/level", root, cpu, index)); index++) {
		if (level == 3)
			cpuset_read(&cpus, CACHE "/shared_cpu_list", root, cpu, index);
	}
	return cpus;
}

static uint64_t nodes_of(const struct topology *topology, const struct cpuset *cpus)
{
	uint64_t nodes = 0;

	for (int i = 0; i < topology->node_count; i++) {
		struct cpuset common = topology->nodes[i].cpus;

		cpuset_and(&common, cpus);
		nodes |= (uint64_t)!cpuset_is_empty(&common) << i;
	}
	return nodes;
}

static void read_neighbours(struct topology *topology, const char *root)
{
	ARRAY_FOREACH(node, topology->nodes, topology->node_count) {
		int cpu = cpuset_next(&node->cpus, 0);

		if (cpu < 0)
			continue;

		struct cpuset socket = read_sharers(root, cpu, "core_siblings");
		struct cpuset cache = read_l3_sharers(root, cpu);

		node->socket = nodes_of(topology, &socket);
		node->cache = nodes_of(topology, &cache);
	}
}

int topology_link_node(const char *root, const char *name)
{
	char link[PATH_MAX], device[PATH_MAX];

	snprintf(link, sizeof(link), "%s/sys/class/net/%s/device", root, name);
	if (!realpath(link, device))
		return -ENODEV;
	/* A virtio or USB NIC has no node of its own; the PCI device above it has. */
	for (char *slash; (slash = strrchr(device, '/')) && strcmp(slash, "/devices") != 0;
	     *slash = '\0') {
		long long node = sysfs_number(LLONG_MIN, "%s/numa_node", device);

		if (node != LLONG_MIN)
			return node >= 0 && node < CPUSET_MAX ? (int)node : -1;
	}
	return -1;
}

static int compare_nics(const void *a, const void *b)
{
	return strverscmp(((const struct topology_nic *)a)->name,
			  ((const struct topology_nic *)b)->name);
}

static int read_nics(struct topology *topology, const char *root, struct error *error)
{
	CLEANUP(closedir) DIR *folder = sysfs_open_folder("%s/sys/class/net", root);

	for (struct dirent *entry; folder && (entry = readdir(folder));) {
		size_t length = strlen(entry->d_name);
		int node = topology_link_node(root, entry->d_name);

		if (node == -ENODEV || length >= IF_NAMESIZE)
			continue;
		if (topology->nic_count == TOPOLOGY_NICS_MAX)
			return error_set(error, E2BIG, "at most %d NICs are supported",
					 TOPOLOGY_NICS_MAX);

		struct topology_nic *nic = &topology->nics[topology->nic_count++];

		memcpy(nic->name, entry->d_name, length);
		nic->node = topology_index_of_id(topology, node) < 0 ? -1 : node;
	}
	qsort(topology->nics, topology->nic_count, sizeof(topology->nics[0]), compare_nics);
	return 0;
}

struct topology *topology_read(const char *root, struct error *error)
{
	CLEANUP(free) struct topology *topology = calloc(1, sizeof(*topology));
	int result = topology ? cpuset_read(&topology->online, CPUS "/online", root) : -ENOMEM;

	if (result < 0)
		return error_null_errno(error, result, "cannot read " CPUS "/online", root);
	cpuset_read(&topology->isolated, CPUS "/isolated", root);
	read_cores(topology, root);
	if (read_nodes(topology, root, error) < 0 || read_nics(topology, root, error) < 0)
		return NULL;
	read_neighbours(topology, root);
	return TAKE(topology);
}

int topology_index_of_id(const struct topology *topology, int id)
{
	for (int i = 0; i < topology->node_count; i++) {
		if (topology->nodes[i].id == id)
			return i;
	}
	return -1;
}

int topology_index_of_cpu(const struct topology *topology, int cpu)
{
	for (int i = 0; i < topology->node_count; i++) {
		if (cpuset_has(&topology->nodes[i].cpus, cpu))
			return i;
	}
	return -1;
}

int topology_count_cores(const struct topology *topology, const struct cpuset *cpus)
{
	struct cpuset cores = { 0 };

	CPUSET_FOREACH(cpu, cpus)
		cpuset_add(&cores, topology->core_of[cpu]);
	return cpuset_count(&cores);
}

struct cpuset topology_cores(const struct topology *topology, const struct cpuset *cpus)
{
	struct cpuset cores = { 0 }, siblings = { 0 };

	CPUSET_FOREACH(cpu, &topology->online) {
		if (cpuset_has(cpus, cpu))
			cpuset_add(&cores, topology->core_of[cpu]);
	}
	CPUSET_FOREACH(cpu, &topology->online) {
		if (cpuset_has(&cores, topology->core_of[cpu]))
			cpuset_add(&siblings, cpu);
	}
	return siblings;
}

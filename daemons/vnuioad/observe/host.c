// SPDX-License-Identifier: BSD-2-Clause
#include "observe/host.h"

#include "decide/node_usage.h"
#include "decide/policy.h"
#include "common/sysfs.h"

#include <string.h>

#define NODE "%s/sys/devices/system/node/node%d"
/* The last pool stays empty, for the guests whose size of page the host lacks. */
#define NO_POOL (POOLS_MAX - 1)

nodemask host_nodes(const struct host *host, const struct cpuset *ids)
{
	nodemask nodes = 0;

	for (int node = 0; node < host->topology->node_count; node++)
		nodes |= cpuset_has(ids, host->topology->nodes[node].id) ? NODE_BIT(node) : 0;
	return nodes;
}

struct cpuset host_ids(const struct host *host, nodemask nodes)
{
	struct cpuset ids = { 0 };

	NODES_FOREACH(node, nodes)
		cpuset_add(&ids, host->topology->nodes[node].id);
	return ids;
}

nodemask host_nodes_with_memory(const struct host *host)
{
	nodemask nodes = 0;

	for (int node = 0; node < host->topology->node_count; node++)
		nodes |= host->topology->nodes[node].memory_bytes ? NODE_BIT(node) : 0;
	return nodes;
}

bool host_is_range(const struct host *host, const struct cpuset *mask)
{
	int nodes = 0;

	ARRAY_FOREACH(node, host->topology->nodes, host->topology->node_count) {
		struct cpuset cpus = node->cpus;

		cpuset_and(&cpus, mask);
		nodes += !cpuset_is_empty(&cpus);
	}
	return nodes > 1;
}

static unsigned int cores_among(const struct host *host, int node, const struct cpuset *among)
{
	struct cpuset cpus = host->topology->nodes[node].cpus;

	cpuset_and(&cpus, among);
	return topology_count_cores(host->topology, &cpus);
}

void host_set_range(const struct host *host, const struct cpuset *mask, struct guest_state *guest)
{
	struct cpuset cpus = *mask;

	guest->ranged = !cpuset_is_empty(mask) && !cpuset_covers(mask, &host->shared);
	cpuset_and(&cpus, &host->usable);
	for (int node = 0; guest->ranged && node < host->topology->node_count; node++)
		guest->range_cores[node] = cores_among(host, node, &cpus);
}

void host_configure(struct host *host, const struct config *config)
{
	struct cpuset limit = { 0 };

	host->shared = host->topology->online;
	cpuset_subtract(&host->shared, &host->topology->isolated);
	if (cpuset_read(&limit, "%s/sys/devices/system/cpu/online", host->root) == 0)
		cpuset_and(&host->shared, &limit);
	if (cpuset_read(&limit, "%s/sys/fs/cgroup/machine.slice/cpuset.cpus.effective",
			host->root) == 0)
		cpuset_and(&host->shared, &limit);
	if (!cpuset_is_empty(&config->cpus))
		cpuset_and(&host->shared, &config->cpus);
	host->usable = host->shared;
	host->emulator_share = config->separate_emulator ? MAX(config->emulator_share, 1e-6) : 0;
}

static void find_pools(struct load *load, const char *root)
{
	CLEANUP(closedir) DIR *folder = sysfs_open_folder("%s/sys/kernel/mm/hugepages", root);
	char meminfo[8192];
	int pool = 1;

	for (struct dirent *entry; folder && pool < NO_POOL && (entry = readdir(folder));) {
		long kib = sysfs_numbered(entry->d_name, "hugepages-", "kB");

		if (kib > 0)
			load->page_bytes[pool++] = 1024ULL * kib;
	}
	sysfs_read(meminfo, sizeof(meminfo), "%s/proc/meminfo", root);
	load->default_page_bytes = sysfs_kib_after(meminfo, "Hugepagesize:");
}

unsigned int load_pool(const struct load *load, uint64_t page_bytes)
{
	for (unsigned int pool = 1; pool < NO_POOL && load->page_bytes[pool]; pool++) {
		if (load->page_bytes[pool] == (page_bytes ?: load->default_page_bytes))
			return pool;
	}
	return NO_POOL;
}

static double huge_bytes(const char *root, int id, uint64_t page_bytes, const char *file)
{
	return (double)page_bytes * sysfs_number(0, NODE "/hugepages/hugepages-%llukB/%s", root, id,
						 (unsigned long long)page_bytes / 1024, file);
}

/* ZFS shrinks its cache to c_min when memory is needed, but the kernel counts all of it as used. */
static double reclaimable_arc_bytes(const char *root)
{
	CLEANUP(fclose) FILE *file = sysfs_open("%s/proc/spl/kstat/zfs/arcstats", root);
	double size = 0, least = 0;
	char line[128];

	/* A row is "NAME TYPE VALUE". */
	while (file && fgets(line, sizeof(line), file)) {
		if (strncmp(line, "size ", 5) == 0)
			size = strtod(strrchr(line, ' '), NULL);
		else if (strncmp(line, "c_min ", 6) == 0)
			least = strtod(strrchr(line, ' '), NULL);
	}
	return MAX(size - least, 0);
}

/* ZFS does not say on which nodes the ARC is, so it is shared out as `unlisted` is. */
static void reclaim_arc(const char *root, const double *unlisted, struct snapshot *snapshot)
{
	double all = nodes_sum(unlisted, nodes_all(snapshot));
	double share = MIN(reclaimable_arc_bytes(root) / MAX(all, 1), 1);

	NODES_FOREACH(node, nodes_all(snapshot))
		snapshot->nodes[node].used_bytes[0] -= share * unlisted[node];
}

/* Returns the used bytes that are on none of the kernel's page lists, as the ARC's are. */
static double sample_memory(const struct load *load, const char *root, struct node_state *node)
{
	char text[4096];

	sysfs_read(text, sizeof(text), NODE "/meminfo", root, node->id);

	double capacity = sysfs_kib_after(text, " MemTotal:");
	double available =
		sysfs_kib_after(text, " MemFree:") + sysfs_kib_after(text, " Active(file):") +
		sysfs_kib_after(text, " Inactive(file):") + sysfs_kib_after(text, " SReclaimable:");

	for (int pool = 1; load->page_bytes[pool]; pool++) {
		double all = huge_bytes(root, node->id, load->page_bytes[pool], "nr_hugepages");
		double unused =
			all ? huge_bytes(root, node->id, load->page_bytes[pool], "free_hugepages")
			    : 0;

		node->capacity_bytes[pool] = all;
		node->used_bytes[pool] = all - unused;
		capacity -= all;
	}
	node->capacity_bytes[0] = MAX(capacity, 0);
	node->used_bytes[0] = MAX(capacity - available, 0);
	return MAX(node->used_bytes[0] - sysfs_kib_after(text, " Active(anon):") -
			   sysfs_kib_after(text, " Inactive(anon):") -
			   sysfs_kib_after(text, " Unevictable:"),
		   0);
}

/* "cpuN user nice system idle iowait irq softirq steal ...". Guests count as user and nice. */
static double take_cpu_line(struct load *load, int cpu, char *fields)
{
	uint64_t all = 0, busy = 0;

	for (int i = 0; i < 8; i++) {
		uint64_t ticks = strtoull(fields, &fields, 10);

		all += ticks;
		busy += i == 3 || i == 4 ? 0 : ticks;
	}

	double share =
		all > load->all_ticks[cpu] && busy > load->busy_ticks[cpu]
			? (double)(busy - load->busy_ticks[cpu]) / (all - load->all_ticks[cpu])
			: 0;

	load->all_ticks[cpu] = all;
	load->busy_ticks[cpu] = busy;
	return MIN(share, 1);
}

static void sample_cpus(struct load *load, const struct host *host, double *busy_cores)
{
	CLEANUP(fclose) FILE *file = sysfs_open("%s/proc/stat", host->root);
	char line[512];

	while (file && fgets(line, sizeof(line), file) && strncmp(line, "cpu", 3) == 0) {
		int cpu = sysfs_numbered(line, "cpu", " ");
		int node = topology_index_of_cpu(host->topology, cpu);
		double share = node < 0 ? 0 : take_cpu_line(load, cpu, strchr(line, ' '));

		if (node >= 0 && cpuset_has(&host->usable, cpu))
			busy_cores[node] += share;
	}
}

void load_sample(struct load *load, const struct host *host, struct snapshot *snapshot)
{
	const struct topology *topology = host->topology;
	double busy_cores[NODES_MAX] = { 0 }, unlisted[NODES_MAX] = { 0 };

	if (!load->samples)
		find_pools(load, host->root);
	sample_cpus(load, host, busy_cores);
	snapshot->node_count = topology->node_count;
	for (int i = 0; i < topology->node_count; i++) {
		struct node_state *node = &snapshot->nodes[i];
		struct cpuset cpus = topology->nodes[i].cpus;

		cpuset_and(&cpus, &host->usable);
		node->id = topology->nodes[i].id;
		node->cpus = cpuset_count(&cpus);
		node->cores = topology_count_cores(topology, &cpus);
		node->pinned_cores = cores_among(host, i, &host->shared) - node->cores;
		node->socket = topology->nodes[i].socket;
		node->cache = topology->nodes[i].cache;
		memcpy(node->distances, topology->nodes[i].distances, sizeof(node->distances));
		/* The first figure is the average since boot, and the second the first true one. */
		policy_smooth(&node->busy_cores, busy_cores[i], load->samples ?: 1);
		node->latest_cores = busy_cores[i];
		unlisted[i] = sample_memory(load, host->root, node);
	}
	reclaim_arc(host->root, unlisted, snapshot);
	load->samples++;
}

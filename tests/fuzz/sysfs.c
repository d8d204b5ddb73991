// SPDX-License-Identifier: BSD-2-Clause
/*
 * The files of /sys and /proc that vnuioad and virtbench read. In an input, a line "@NAME" starts
 * the file whose path ends so. Its first bytes also name this thread, as any user may name theirs.
 */
#include "fuzz.h"

#include "observe/host.h"
#include "observe/cpu_usage.h"
#include "observe/domain_info.h"
#include "observe/uplink.h"

#include <math.h>
#include <sys/prctl.h>

#define CPU "sys/devices/system/cpu/"
#define NODE "sys/devices/system/node/"
#define PCI "0000:81:00.0"

static const char *const paths[] = {
	CPU "online",
	CPU "isolated",
	CPU "cpu0/topology/thread_siblings",
	CPU "cpu1/topology/core_cpus",
	NODE "node0/cpumap",
	NODE "node0/meminfo",
	NODE "node0/distance",
	NODE "node0/hugepages/hugepages-2048kB/nr_hugepages",
	NODE "node0/hugepages/hugepages-2048kB/free_hugepages",
	NODE "node8/cpulist",
	NODE "node8/distance",
	"sys/class/net/eth0/device/numa_node",
	"sys/bus/pci/devices/" PCI "/class",
	"sys/bus/pci/devices/" PCI "/numa_node",
	"sys/bus/pci/devices/" PCI "/physfn/net/eth0/ifindex",
	"sys/fs/cgroup/machine.slice/cpuset.cpus.effective",
	"proc/meminfo",
	"proc/stat",
};

void fuzz_start(void)
{
	fuzz_write("sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages", "", 0);
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		fuzz_write(paths[i], "", 0);
}

static void write_file(const char *path, const char *text)
{
	for (const char *tail = path; tail; tail = strchr(tail + 1, '/')) {
		char heading[128];
		int length = snprintf(heading, sizeof(heading), "@%s\n", tail + (*tail == '/'));
		const char *start = strstr(text, heading);

		if (start) {
			fuzz_write(path, start + length, strcspn(start + length, "@"));
			return;
		}
	}
	unlink(path);
}

static void try_load(const struct topology *topology)
{
	static struct snapshot snapshot;
	static struct load load;
	struct host host = { ".", .topology = topology };

	host_configure(&host, &(struct config){});
	assert(cpuset_covers(&topology->online, &host.shared));
	memset(&snapshot, 0, sizeof(snapshot));
	memset(&load, 0, sizeof(load));
	load_sample(&load, &host, &snapshot);
	for (int i = 0; i < snapshot.node_count; i++)
		assert(snapshot.nodes[i].busy_cores >= 0 &&
		       isfinite(snapshot.nodes[i].used_bytes[0]));
}

static void try_pages(const struct input *input, const struct topology *topology)
{
	CLEANUP(fclose) FILE *file = fopen(fuzz_file(input), "re");
	double bytes[NODES_MAX] = { 0 }, faults[NODES_MAX] = { 0 };

	pages_read_resident(file, topology, ~(nodemask)0, input->size % 2, bytes);
	assert(fseek(file, 0, SEEK_SET) == 0);
	pages_read_faults(file, topology, faults);
}

static void try_process(const struct input *input)
{
	CLEANUP(fclose) FILE *file = fopen(fuzz_file(input), "re");
	CLEAR(definition_clear) struct definition definition = { 0 };

	process_parse_memory(file, &definition);
	assert(fseek(file, 0, SEEK_SET) == 0 && process_parse_arguments(file, &definition) == 0);
	assert(definition.vcpus <= CPUSET_MAX && definition.cell_count <= DEFINITION_CELLS_MAX);
	assert(!strchr(definition.name, '\x1b'));
}

static void try_thread(const char *name, const struct topology *topology)
{
	CLEAR(threads_clear) struct threads threads = { 0 };
	struct error error;

	prctl(PR_SET_NAME, name);
	assert(threads_list(getpid(), &threads, &error) == 0 && threads.count);

	CLEANUP(free) struct cpu_usage *usage = cpu_usage_new(getpid(), &threads);
	struct host host = { .topology = topology, .usable = topology->online };

	assert(usage && cpu_usage_read(usage, &host));
	prctl(PR_SET_NAME, program_invocation_short_name);
}

void fuzz_one(const struct input *input)
{
	struct error error = { "" };
	struct cpuset again;

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		write_file(paths[i], input->text);
	uplink_resolve_pci(".", &(struct port){ .pci = PCI });

	CLEANUP(free) struct topology *topology = topology_read(".", &error);

	try_process(input);
	if (!topology) {
		assert(strstr(error.text, "/sys/"));
		return;
	}
	assert(cpuset_parse(cpuset_text(&topology->online).text, &again, &error) == 0);
	assert(cpuset_equal(&again, &topology->online));
	try_load(topology);
	try_pages(input, topology);
	try_thread(input->text, topology);
}

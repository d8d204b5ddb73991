// SPDX-License-Identifier: BSD-2-Clause
#include "observe/interrupts.h"

#include "decide/placement.h"
#include "common/sysfs.h"

/* A virtio NIC's interrupts belong to the PCI device above it. */
static DIR *open_vectors(const char *root, const char *nic)
{
	return sysfs_open_folder("%s/sys/class/net/%s/device/msi_irqs", root, nic)
		       ?: sysfs_open_folder("%s/sys/class/net/%s/device/../msi_irqs", root, nic);
}

struct interrupts interrupts_locate(const struct host *host, const char *nic, int node)
{
	CLEANUP(closedir) DIR *folder = open_vectors(host->root, nic);
	int nearest = placement_nearest_with_cpus(host->topology, node);
	struct interrupts found = { 0 };

	for (struct dirent *entry; folder && (entry = readdir(folder));) {
		long irq = sysfs_numbered(entry->d_name, "", "");
		struct cpuset cpus = { 0 };

		/* smp_affinity_list only says where it may go. */
		cpuset_read(&cpus, "%s/proc/irq/%ld/effective_affinity_list", host->root, irq);

		int handler = topology_index_of_cpu(host->topology, cpuset_next(&cpus, 0));

		found.count += handler >= 0;
		if (handler < 0 || handler == nearest)
			continue;
		found.remote++;
		found.remote_nodes |= NODE_BIT(handler);
	}
	return found;
}

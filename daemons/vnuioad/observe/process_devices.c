// SPDX-License-Identifier: BSD-2-Clause
/* A manager may hand QEMU a device over its monitor, so only the descriptors show them all. */
#include "observe/process.h"

#include "common/sysfs.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

/* A multi-queue tap has a descriptor for each queue. */
static int add_port(struct definition *definition, const char *link, const char *pci)
{
	ARRAY_FOREACH(port, definition->ports, definition->port_count) {
		if (strcmp(port->link, link) == 0 && strcmp(port->pci, pci) == 0)
			return 0;
	}

	struct port *port =
		array_append(&definition->ports, &definition->port_count, sizeof(*port));

	if (!port)
		return -ENOMEM;
	port->vf = port->pci_node = -1;
	snprintf(port->link, sizeof(port->link), "%.15s", link);
	snprintf(port->pci, sizeof(port->pci), "%.15s", pci);
	return 0;
}

static int add_tap(pid_t pid, const char *fd, struct definition *definition)
{
	char text[512], link[IF_NAMESIZE];

	sysfs_read(text, sizeof(text), "/proc/%d/fdinfo/%s", pid, fd);

	const char *at = strstr(text, "\niff:");

	return at && sscanf(at, " iff: %15s", link) == 1 ? add_port(definition, link, "") : 0;
}

static int add_macvtap(unsigned int ifindex, struct definition *definition)
{
	char link[IF_NAMESIZE];

	return if_indextoname(ifindex, link) ? add_port(definition, link, "") : 0;
}

/* A group may also hold a bridge, or a mediated device, which has a UUID for a name. */
static int add_vfio_group(long group, struct definition *definition)
{
	CLEANUP(closedir)
	DIR *folder = sysfs_open_folder("/sys/kernel/iommu_groups/%ld/devices", group);

	for (struct dirent *entry; folder && (entry = readdir(folder));) {
		if (strchr(entry->d_name, ':') && add_port(definition, "", entry->d_name) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* With iommufd, each device has a file of its own. */
static int add_vfio_device(long number, struct definition *definition)
{
	char link[64], device[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/sys/class/vfio-dev/vfio%ld/device", number);
	if (readlink(link, device, sizeof(device) - 1) < 0 || !strchr(basename(device), ':'))
		return 0;
	return add_port(definition, "", basename(device));
}

/* The name of a link means nothing outside its network namespace. */
static bool shares_our_network(pid_t pid)
{
	struct stat ours, theirs;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/ns/net", pid);
	return stat("/proc/self/ns/net", &ours) == 0 && stat(path, &theirs) == 0 &&
	       ours.st_ino == theirs.st_ino;
}

/* A device that was opened in a mount namespace that has since ended shows without its "/dev". */
static int take_file(pid_t pid, const char *fd, const char *path, struct definition *definition)
{
	const char *file = path + (strncmp(path, "/dev/", 5) == 0 ? 4 : 0);
	long macvtap = sysfs_numbered(file, "/tap", "");
	long group = sysfs_numbered(file, "/vfio/", "");
	long device = sysfs_numbered(file, "/vfio/devices/vfio", "");

	definition->memory_fixed |= group >= 0 || device >= 0 || strcmp(file, "/sev") == 0 ||
				    sysfs_numbered(file, "/vhost-vdpa-", "") >= 0;
	if (group >= 0)
		return add_vfio_group(group, definition);
	if (device >= 0)
		return add_vfio_device(device, definition);
	if ((macvtap < 0 && strcmp(file, "/net/tun") != 0) || !shares_our_network(pid))
		return 0;
	return macvtap < 0 ? add_tap(pid, fd, definition) : add_macvtap(macvtap, definition);
}

int process_read_devices(pid_t pid, struct definition *definition, struct error *error)
{
	CLEANUP(closedir) DIR *folder = sysfs_open_folder("/proc/%d/fd", pid);
	unsigned int vcpus = 0;

	if (!folder)
		return error_errno(error, errno, "cannot list the descriptors of process %d", pid);
	for (struct dirent *entry; (entry = readdir(folder));) {
		char file[64] = "";

		if (readlinkat(dirfd(folder), entry->d_name, file, sizeof(file) - 1) < 0)
			continue;
		vcpus += sysfs_numbered(file, "anon_inode:kvm-vcpu:", "") >= 0;
		if (take_file(pid, entry->d_name, file, definition) < 0)
			return error_no_memory(error);
	}
	definition->vcpus = vcpus ?: definition->vcpus;
	return 0;
}

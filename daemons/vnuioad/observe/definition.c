// SPDX-License-Identifier: BSD-2-Clause
#include "observe/definition.h"

#include "common/sysfs.h"

#include <string.h>

#define COPY(field, text) snprintf(field, sizeof(field), "%s", text)

void definition_clear(struct definition *definition)
{
	pinning_clear(&definition->pinning);
	free(definition->cells);
	free(definition->ports);
	*definition = (struct definition){ 0 };
}

/* From an <interface> or a <hostdev>. */
static int add_port(const xmlNode *device, bool pci, struct definition *definition)
{
	const xmlNode *source = xml_child(device, "source"),
		      *address = xml_child(source, "address");
	struct port *port =
		array_append(&definition->ports, &definition->port_count, sizeof(*port));

	if (!port)
		return -ENOMEM;
	port->vf = port->pci_node = -1;
	COPY(port->link, xml_attribute(xml_child(device, "target"), "dev"));
	COPY(port->network, xml_attribute(source, "network"));
	COPY(port->source,
	     xml_attribute(source, *xml_attribute(source, "bridge") ? "bridge" : "dev"));
	port->ovs = xml_attribute_is(xml_child(device, "virtualport"), "type", "openvswitch");
	definition->memory_fixed |= pci;
	if (pci && address)
		snprintf(port->pci, sizeof(port->pci), "%04x:%02x:%02x.%x",
			 (unsigned int)xml_number(address, "domain", 0) & 0xfffff,
			 (unsigned int)xml_number(address, "bus", 0) & 0xff,
			 (unsigned int)xml_number(address, "slot", 0) & 0x1f,
			 (unsigned int)xml_number(address, "function", 0) & 7);
	return 0;
}

static int read_devices(const xmlNode *devices, struct definition *definition)
{
	XML_FOREACH(interface, devices, "interface") {
		definition->vhost_user |= xml_attribute_is(interface, "type", "vhostuser");
		definition->memory_fixed |= xml_attribute_is(interface, "type", "vdpa");
		if (add_port(interface, xml_attribute_is(interface, "type", "hostdev"),
			     definition) < 0)
			return -ENOMEM;
	}
	XML_FOREACH(hostdev, devices, "hostdev") {
		definition->memory_fixed |= xml_attribute_is(hostdev, "type", "mdev");
		if (xml_attribute_is(hostdev, "type", "pci") &&
		    add_port(hostdev, true, definition) < 0)
			return -ENOMEM;
	}
	XML_FOREACH(disk, devices, "disk") {
		definition->memory_fixed |= xml_attribute_is(disk, "type", "nvme");
		definition->vhost_user |= xml_attribute_is(disk, "type", "vhostuser");
	}
	return 0;
}

static int read_cells(const xmlNode *numa, struct definition *definition, struct error *error)
{
	XML_FOREACH(cell, numa, "cell") {
		struct cpuset *vcpus =
			array_append(&definition->cells, &definition->cell_count, sizeof(*vcpus));

		if (!vcpus)
			return error_no_memory(error);
		if (definition->cell_count > DEFINITION_CELLS_MAX)
			return error_set(error, E2BIG, "it has over %d NUMA cells",
					 DEFINITION_CELLS_MAX);
		if (cpuset_parse(xml_attribute(cell, "cpus"), vcpus, error) < 0)
			return -EINVAL;
	}
	return 0;
}

static int read_numatune(const xmlNode *numatune, struct definition *definition,
			 struct error *error)
{
	const xmlNode *memory = xml_child(numatune, "memory");
	bool restrictive = xml_attribute_is(memory, "mode", "restrictive");

	definition->automatic |= xml_attribute_is(memory, "placement", "auto");
	definition->memory_hard = restrictive || xml_attribute_is(memory, "mode", "strict");
	definition->memory_rebindable = restrictive && !xml_child(numatune, "memnode");
	if (cpuset_parse(xml_attribute(memory, "nodeset"), &definition->memory_nodes, error) < 0)
		return -EINVAL;
	XML_FOREACH(cell, numatune, "memnode") {
		struct cpuset nodes;

		if (cpuset_parse(xml_attribute(cell, "nodeset"), &nodes, error) < 0)
			return -EINVAL;
		cpuset_or(&definition->memory_nodes, &nodes);
		definition->memory_hard |= xml_attribute_is(cell, "mode", "strict") ||
					   xml_attribute_is(cell, "mode", "restrictive");
	}
	return 0;
}

static int read_cpus(const xmlNode *domain, const struct cpuset *online,
		     struct definition *definition, struct error *error)
{
	const xmlNode *vcpu = xml_child(domain, "vcpu"), *cputune = xml_child(domain, "cputune");
	long long vcpus = xml_number(vcpu, "current", strtol(xml_content(vcpu), NULL, 10));

	if (vcpus < 1 || vcpus > CPUSET_MAX)
		return error_set(error, EINVAL, "a domain must have 1 to %d vCPUs", CPUSET_MAX);
	definition->vcpus = vcpus;
	definition->automatic = xml_attribute_is(vcpu, "placement", "auto");
	definition->has_pins = xml_child(cputune, "vcpupin") || xml_child(cputune, "emulatorpin") ||
			       xml_child(cputune, "iothreadpin");
	definition->unpinned = *online;
	definition->range = *online;
	return pinning_from_definition(domain, &definition->unpinned, &definition->pinning, error);
}

static int read_metadata(const xmlNode *domain, struct definition *definition, struct error *error)
{
	const xmlNode *defined = xml_metadata(domain, DEFINED_URI);

	definition->ignored = xml_metadata(domain, IGNORE_URI);
	definition->defined = defined;
	definition->measured_until = xml_number(xml_metadata(domain, VIRTBENCH_URI), "expires", 0);
	return cpuset_parse(xml_attribute(defined, "nodes"), &definition->defined_nodes, error);
}

int definition_read(const xmlNode *domain, const struct cpuset *online,
		    struct definition *definition, struct error *error)
{
	const xmlNode *huge_pages = xml_child(xml_child(domain, "memoryBacking"), "hugepages");
	/* libvirt writes every size in KiB. */
	uint64_t memory_kib = strtoull(xml_content(xml_child(domain, "memory")), NULL, 10);
	uint64_t page_kib = xml_number(xml_child(huge_pages, "page"), "size", 0);

	COPY(definition->name, xml_content(xml_child(domain, "name")));
	COPY(definition->uuid, xml_content(xml_child(domain, "uuid")));
	if (memory_kib > SYSFS_KIB_MAX || page_kib > SYSFS_KIB_MAX)
		return error_set(error, EINVAL,
				 "the size of its memory or its pages is out of range");
	definition->memory_bytes = 1024 * memory_kib;
	definition->huge_pages = huge_pages;
	definition->page_bytes = 1024 * page_kib;
	definition->memory_fixed = xml_child(domain, "launchSecurity");
	if (read_devices(xml_child(domain, "devices"), definition) < 0)
		return error_no_memory(error);
	return read_cpus(domain, online, definition, error)
		?: read_cells(xml_child(xml_child(domain, "cpu"), "numa"), definition, error)
		?: read_numatune(xml_child(domain, "numatune"), definition, error)
		?: read_metadata(domain, definition, error);
}

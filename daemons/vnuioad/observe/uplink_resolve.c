// SPDX-License-Identifier: BSD-2-Clause
#include "observe/uplink.h"

#include "common/sysfs.h"

#include <limits.h>
#include <string.h>

#define DEVICE "%s/sys/bus/pci/devices/%s"

DEFINE_CLEANUP(virNetworkPtr, virNetworkFree)

static int find_vf_number(const char *root, const char *address)
{
	CLEANUP(closedir) DIR *folder = sysfs_open_folder(DEVICE "/physfn", root, address);

	for (struct dirent *entry; folder && (entry = readdir(folder));) {
		long number = sysfs_numbered(entry->d_name, "virtfn", "");
		char target[PATH_MAX] = "";

		if (number >= 0 &&
		    readlinkat(dirfd(folder), entry->d_name, target, sizeof(target) - 1) > 0 &&
		    strcmp(basename(target), address) == 0)
			return number;
	}
	return -1;
}

/* In switchdev mode the PF's folder also lists the VFs' representors, under later indexes. */
static void find_pf(const char *root, struct port *port)
{
	CLEANUP(closedir) DIR *folder = sysfs_open_folder(DEVICE "/physfn/net", root, port->pci);
	long long least = LLONG_MAX;

	for (struct dirent *entry; folder && (entry = readdir(folder));) {
		long long ifindex = sysfs_number(INT_MAX, DEVICE "/physfn/net/%s/ifindex", root,
						 port->pci, entry->d_name);

		if (entry->d_name[0] == '.' || ifindex >= least)
			continue;
		least = ifindex;
		snprintf(port->pf, sizeof(port->pf), "%.*s", IF_NAMESIZE - 1, entry->d_name);
	}
}

void uplink_resolve_pci(const char *root, struct port *port)
{
	char class[16];

	if (!*port->pci)
		return;
	sysfs_read(class, sizeof(class), DEVICE "/class", root, port->pci);
	port->ignored = *class && strncmp(class, "0x02", 4) != 0;
	port->pci_node = sysfs_number(-1, DEVICE "/numa_node", root, port->pci);
	port->vf = find_vf_number(root, port->pci);
	find_pf(root, port);
}

void port_add_uplink(struct port *port, const char *name)
{
	for (int i = 0; i < port->uplink_count; i++) {
		if (strcmp(port->uplinks[i], name) == 0)
			return;
	}
	if (port->uplink_count < PORT_UPLINKS_MAX)
		snprintf(port->uplinks[port->uplink_count++], IF_NAMESIZE, "%s", name);
}

/* Once virtnetworkd has restarted, virtqemud never reaches it again for an existing connection. */
static virNetworkPtr find_network(virConnectPtr connection, const char *name)
{
	virNetworkPtr network = virNetworkLookupByName(connection, name);

	if (network || virGetLastErrorCode() == VIR_ERR_NO_NETWORK)
		return network;

	CLEANUP(free) char *uri = virConnectGetURI(connection);
	CLEANUP(virConnectClose) virConnectPtr fresh = uri ? virConnectOpen(uri) : NULL;

	return fresh ? virNetworkLookupByName(fresh, name) : NULL;
}

static void trace_network(virConnectPtr connection, struct port *port)
{
	CLEANUP(virNetworkFree) virNetworkPtr network = find_network(connection, port->network);
	CLEANUP(free) char *text = network ? virNetworkGetXMLDesc(network, 0) : NULL;
	struct error ignored;
	CLEANUP(xmlFreeDoc) xmlDoc *document = text ? xml_parse(text, &ignored) : NULL;
	const xmlNode *root = xmlDocGetRootElement(document), *forward = xml_child(root, "forward");

	if (!root)
		return;
	port->isolated = !forward;
	port->ovs |= xml_attribute_is(xml_child(root, "virtualport"), "type", "openvswitch");
	if (!*port->source)
		snprintf(port->source, sizeof(port->source), "%s",
			 xml_attribute(xml_child(root, "bridge"), "name"));
	/* A running guest's own link says which <pf> or <interface> of a pool it was given. */
	if (*port->link && xml_attribute_is(forward, "mode", "bridge"))
		return;
	for (const xmlNode *device = forward ? forward->children : NULL; device;
	     device = device->next) {
		if (*xml_attribute(device, "dev"))
			port_add_uplink(port, xml_attribute(device, "dev"));
	}
}

void uplink_resolve(virConnectPtr connection, const char *root, struct definition *definition)
{
	json_auto_t *tables = NULL;

	ARRAY_FOREACH(port, definition->ports, definition->port_count) {
		uplink_resolve_pci(root, port);
		if (*port->network && !*port->pci)
			trace_network(connection, port);
		if (!port->ovs && (connection || !*port->link))
			continue;
		tables = tables ?: ovs_read_tables();
		ovs_find_uplinks(tables, port);
	}
}

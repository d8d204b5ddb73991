// SPDX-License-Identifier: BSD-2-Clause
/*
 * To the kernel, the ports of all Open vSwitch bridges belong to one datapath. Only the database
 * (RFC 7047) knows which NIC is on which bridge.
 */
#include "observe/uplink.h"

#include "common/sysfs.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define BRIDGES_MAX 32

enum table {
	BRIDGES,
	PORTS,
	INTERFACES,
};

static const char query[] =
	"{\"id\":0,\"method\":\"transact\",\"params\":[\"Open_vSwitch\","
	"{\"op\":\"select\",\"table\":\"Bridge\",\"where\":[],\"columns\":[\"name\",\"ports\"]},"
	"{\"op\":\"select\",\"table\":\"Port\",\"where\":[],\"columns\":[\"_uuid\",\"interfaces\"]},"
	"{\"op\":\"select\",\"table\":\"Interface\",\"where\":[],"
	"\"columns\":[\"_uuid\",\"name\",\"type\",\"options\",\"external_ids\"]}]}";

json_t *ovs_read_tables(void)
{
	static const struct sockaddr_un address = { AF_UNIX, "/run/openvswitch/db.sock" };
	static const struct timeval patience = { .tv_sec = 5 };
	CLEANUP(close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
	    connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
	    send(fd, query, strlen(query), MSG_NOSIGNAL) < 0)
		return NULL;

	CLEANUP(fclose) FILE *stream = fdopen(fd, "r");

	if (!stream)
		return NULL;
	TAKE_FD(fd);

	json_auto_t *reply = json_loadf(stream, JSON_DISABLE_EOF_CHECK, NULL);

	return json_incref(json_object_get(reply, "result"));
}

static const json_t *rows_of(const json_t *tables, enum table table)
{
	return json_object_get(json_array_get(tables, table), "rows");
}

/* A set of one is written as its member. */
static bool set_has(const json_t *set, const json_t *uuid)
{
	const json_t *member;
	size_t i;

	json_array_foreach(json_array_get(set, 1), i, member) {
		if (json_equal(member, uuid))
			return true;
	}
	return json_equal(set, uuid);
}

static const char *map_get(const json_t *row, const char *column, const char *key)
{
	const json_t *pair;
	size_t i;

	json_array_foreach(json_array_get(json_object_get(row, column), 1), i, pair) {
		if (strcmp(json_string_value(json_array_get(pair, 0)) ?: "", key) == 0)
			return json_string_value(json_array_get(pair, 1));
	}
	return NULL;
}

static const json_t *find_named(const json_t *rows, const char *name)
{
	const json_t *row;
	size_t i;

	json_array_foreach(rows, i, row) {
		if (name && strcmp(json_get_text(row, "name"), name) == 0)
			return row;
	}
	return NULL;
}

static const json_t *find_holder(const json_t *rows, const char *column, const json_t *member)
{
	const json_t *row;
	size_t i;

	json_array_foreach(rows, i, row) {
		if (set_has(json_object_get(row, column), json_object_get(member, "_uuid")))
			return row;
	}
	return NULL;
}

static const json_t *bridge_of(const json_t *tables, const json_t *interface)
{
	return find_holder(rows_of(tables, BRIDGES), "ports",
			   find_holder(rows_of(tables, PORTS), "interfaces", interface));
}

struct reached {
	const json_t *bridges[BRIDGES_MAX];
	int count;
};

static void reach(struct reached *reached, const json_t *bridge)
{
	for (int i = 0; i < reached->count; i++) {
		if (reached->bridges[i] == bridge)
			return;
	}
	if (bridge && reached->count < BRIDGES_MAX)
		reached->bridges[reached->count++] = bridge;
}

/* libvirt marks a guest's port with its MAC, and Proxmox VE does not. */
static bool is_of_a_guest(const json_t *interface)
{
	char flags[16];

	return map_get(interface, "external_ids", "attached-mac") ||
	       sysfs_read(flags, sizeof(flags), "/sys/class/net/%.15s/tun_flags",
			  json_get_text(interface, "name")) == 0;
}

void ovs_find_uplinks(const json_t *tables, struct port *port)
{
	const json_t *interfaces = rows_of(tables, INTERFACES), *interface;
	struct reached reached = { 0 };
	size_t i;

	reach(&reached, *port->source ? find_named(rows_of(tables, BRIDGES), port->source)
				      : bridge_of(tables, find_named(interfaces, port->link)));
	for (int at = 0; at < reached.count; at++) {
		json_array_foreach(interfaces, i, interface) {
			const char *type = json_get_text(interface, "type");

			if (bridge_of(tables, interface) != reached.bridges[at] ||
			    is_of_a_guest(interface))
				continue;
			if (strcmp(type, "patch") == 0)
				reach(&reached,
				      bridge_of(tables,
						find_named(interfaces,
							   map_get(interface, "options", "peer"))));
			else if (map_get(interface, "options", "remote_ip"))
				port_add_uplink(port, "");
			else if (!*type || strcmp(type, "system") == 0)
				port_add_uplink(port, json_get_text(interface, "name"));
		}
	}
	/* A bridge with no port to the outside can only be routed. */
	if (reached.count && !port->uplink_count)
		port_add_uplink(port, "");
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* What lies behind a guest's ports that the kernel's links do not show. Any thread; may block. */
#pragma once

#include "observe/definition.h"

#include <jansson.h>

/* Finds a passed-through device's node, and for a VF its PF and number, in ROOT/sys. */
void uplink_resolve_trace_pci(const char *root, struct port *port);

/* Also asks libvirt about networks, and Open vSwitch about bridges. What fails stays unknown. */
void uplink_resolve_trace(virConnectPtr connection, const char *root,
			  struct definition *definition);

/* Adds the ports of an Open vSwitch bridge, and of those patched to it, from `tables`. */
void ovs_find_uplinks(const json_t *tables, struct port *port);
/* The Bridge, Port and Interface tables of the local database, or NULL. */
json_t *ovs_read_tables(void);

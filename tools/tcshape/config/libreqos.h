/* SPDX-License-Identifier: BSD-2-Clause */
/* LibreQoS's ShapedDevices.csv, and the network.json beside it, as the entries of a link_info.json.
 */
#pragma once

#include <limits.h>

#include "config/peers.h"

/* Goes by the name. */
bool libreqos_is_list(const char *path);
void libreqos_network_path(const char *list_path, char path[PATH_MAX]);

/* A new reference, or NULL. */
json_t *libreqos_read(const char *path, struct diagnostics *diagnostics, struct error *error);

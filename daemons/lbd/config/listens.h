/* SPDX-License-Identifier: BSD-2-Clause */
/* What a service listens on: its addresses, ports and protocols. */
#pragma once

#include "config/keys.h"

extern const struct conf_key listen_keys[]; /* fill a struct service_config */

/* "10.9.9.9:80", "[fd00::9]:30000-40000" or "*:80" */
struct listen_text {
	char text[sizeof(struct address_text) + sizeof("-65535")];
};

struct listen_text listen_text(const struct listen_config *listen);

/* The service's port, or 0 if it has several. */
uint16_t listens_only_port(const struct service_config *service);
bool listens_everywhere(const struct service_config *service); /* it has a "*" */
bool listens_on_family(const struct service_config *service, int family);

/* Refuses two ranges that share a port, and more ranges than the datapath holds. */
int listens_check_all(const struct config *config, struct error *error);

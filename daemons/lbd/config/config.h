/* SPDX-License-Identifier: BSD-2-Clause */
/* lb.conf, read and checked. Nothing here looks at the host, or asks DNS. */
#pragma once

#include "config/listens.h"

#define CONFIG_DEFAULT_PATH "/etc/vnfkit/lb.conf"

struct config *config_load(const char *path, struct error *error);
struct config *config_parse(const char *path, const char *text, struct error *error);
void config_free(struct config *config);
DEFINE_CLEANUP(struct config *, config_free)

const char *protocol_name(uint8_t protocol);

/* Whether the service has a `source` of this family. */
bool config_has_source(const struct service_config *service, int family);

/* SPDX-License-Identifier: BSD-2-Clause */
/* The datapath's tables in ordinary memory, with a config in force, for tests that need no kernel.
 */
#pragma once

#include "act/registry.h"

struct plain {
	struct tables tables;
	struct config *config;
	struct registry *registry;
};

void plain_start(struct plain *plain, uint32_t max_flows, const char *config_text);
void plain_reload(struct plain *plain, const char *config_text);
void plain_stop(struct plain *plain);

/* The SYN of the nth client, to the first service. */
struct packet plain_syn(const struct plain *plain, uint32_t client);

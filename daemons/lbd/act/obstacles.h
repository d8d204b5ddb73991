/* SPDX-License-Identifier: BSD-2-Clause */
/* Notes and logs what keeps a backend or a service from serving, where no health check tells. */
#pragma once

#include "act/registry.h"
#include "observe/network.h"

/* Of the backends. After a new config or network. */
void obstacles_of_backends(struct registry *registry, const struct config *config,
			   const struct network *network);

/* Of the services: no interface for their clients, or no backend whose replies come back. */
void obstacles_of_services(struct registry *registry, const struct network *network,
			   uint64_t now_ns);

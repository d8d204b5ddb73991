/* SPDX-License-Identifier: BSD-2-Clause */
/* The connection to libvirtd, made again whenever it breaks, and its events. One for a process. */
#pragma once

#include "workers.h"
#include "config/config.h"
#include "common/virt/domain.h"

/* Set `uri`, `workers`, `changed` and `context`, and zero the rest. */
struct hypervisor {
	struct task task;
	char *uri; /* its own */
	struct workers *workers;
	/* Called in the event loop for each domain that may have changed, and for all on
	 * connecting. */
	void (*changed)(void *context, const char *uuid);
	void *context;

	struct error fault; /* why libvirt cannot be reached, or "" */
	bool connecting;
	/* These belong to a worker while it is connecting. */
	virConnectPtr connection;
	virDomainPtr *domains;
	int count;
	struct error error;
};

/* Whether the guests are libvirt's domains, and not plain processes. */
bool hypervisor_is_libvirt(const struct config *config);

/* Returns a descriptor. Whenever that is readable, call hypervisor_deliver(). */
int hypervisor_start(struct hypervisor *hypervisor, struct error *error);
void hypervisor_deliver(const struct hypervisor *hypervisor);
/* After workers_stop(). */
void hypervisor_stop(struct hypervisor *hypervisor);

bool hypervisor_is_connected(const struct hypervisor *hypervisor);
/* The same, but if it is not, a worker tries to connect. */
bool hypervisor_connect(struct hypervisor *hypervisor);

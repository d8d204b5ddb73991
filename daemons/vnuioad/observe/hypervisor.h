/* SPDX-License-Identifier: BSD-2-Clause */
/* The connection to libvirtd, made again whenever it breaks, and its events. One for a process. */
#pragma once

#include "act/workers.h"
#include "common/virt/domain.h"

struct hypervisor;

/* Called in the event loop for each domain that may have changed, and for all on connecting. */
typedef void hypervisor_changed_fn(void *context, const char *uuid);

struct hypervisor *hypervisor_new(const char *uri, struct workers *workers,
				  hypervisor_changed_fn *changed, void *context,
				  struct error *error);
/* Stops its events. Call this, then workers_free(), then hypervisor_free(). */
void hypervisor_silence(void);
void hypervisor_free(struct hypervisor *hypervisor);

/* Returns the connection, which the caller must reference to keep; or NULL, and tries for one. */
virConnectPtr hypervisor_connection(struct hypervisor *hypervisor);
bool hypervisor_is_connected(const struct hypervisor *hypervisor);

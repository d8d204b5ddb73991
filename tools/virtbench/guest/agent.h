/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs scripts in a guest through the QEMU guest agent. Nothing that it answers is trusted. */
#pragma once

#include "measure/child.h"

#include <libvirt/libvirt.h>

/* The agent is not disturbed for the first busy_ns, and may then be silent for patience_ns. */
int agent_run(virDomainPtr domain, const char *script, uint64_t busy_ns, uint64_t patience_ns,
	      struct output *output, struct error *error);

/* Decodes base64 into a string that the caller frees. NULL if it is not base64. */
char *agent_decode(const char *base64);

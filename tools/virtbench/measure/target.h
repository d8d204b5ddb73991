/* SPDX-License-Identifier: BSD-2-Clause */
/* One of the two places that a probe runs in, and the way to run a script there. */
#pragma once

#include "measure/child.h"

#include <libvirt/libvirt.h>
#include <limits.h>

/* With neither `ssh` nor `agent`, it is this host. The pointers are borrowed. */
struct target {
	const char *name; /* "the host" or "the guest" */
	const char *ssh;
	const char *ssh_config;
	virDomainPtr agent;
	uint64_t patience_ns; /* how long it may be silent */
	int cpu;	      /* for scripts on this host, or ANY_CPU */
	char disk[PATH_MAX];
};

static inline bool target_is_local(const struct target *target)
{
	return !target->ssh && !target->agent;
}

/* The text as one word for a shell, which the caller frees. NULL without memory. */
char *shell_word(const char *text);

/* For a variable's value: decimal(n).text. */
struct decimal {
	char text[16];
};

struct decimal decimal(unsigned int number);

/*
 * Runs a script that should take busy_ns. Values reach it only as `variables`, a list of names and
 * values that ends with NULL. A script that exits with a failure is still a success here: see
 * output->status. A guest that does not answer gives -EHOSTDOWN.
 */
int target_run(const struct target *target, const char *body, const char *const *variables,
	       uint64_t busy_ns, struct output *output, struct error *error);

/* Starts a script in the background. Not for a side reached by the agent. */
int target_start(const struct target *target, const char *body, const char *const *variables,
		 struct child *child, struct error *error);

/* The QEMU guest agent is left alone for busy_ns, and may then be silent for patience_ns. */
int agent_run(virDomainPtr domain, const char *script, uint64_t busy_ns, uint64_t patience_ns,
	      struct output *output, struct error *error);
/* Decodes base64 into a string that the caller frees. NULL if it is not base64. */
char *agent_decode(const char *base64);

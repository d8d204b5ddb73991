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

/*
 * Runs a script that should take busy_ns, with variables as for shell_script(). A script that
 * exits with a failure is still a success here: see output->status. A guest that does not answer
 * gives -EHOSTDOWN.
 */
int target_run(const struct target *target, const char *body, const char *const *variables,
	       uint64_t busy_ns, struct output *output, struct error *error);

/* Starts a script in the background. Not for a side reached by the agent. */
struct child *target_start(const struct target *target, const char *body,
			   const char *const *variables, struct error *error);

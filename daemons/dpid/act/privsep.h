/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Privilege separation. The keeper is a child process that never sees a packet, and does for the
 * daemon what takes privileges. It ends with the daemon's process, and leaves the filters in
 * force for the next, unless it was asked to detach.
 *
 * It trusts the daemon with nothing but the moment, so a request has no arguments: the file's path
 * and the interfaces come from the command line and from the file itself.
 */
#pragma once

#include "config/config.h"

struct privsep {
	pid_t pid;
	FILE *stream; /* NULL unless the keeper was started */
};

enum privsep_request {
	PRIVSEP_OWN_CONTROL,  /* remove the control socket at the end */
	PRIVSEP_REPAIR,	      /* put the hooks back in order */
	PRIVSEP_READ,	      /* give the text of the config file */
	PRIVSEP_MOVE,	      /* move to the interfaces of that text, or change nothing */
	PRIVSEP_READ_DOMAINS, /* give the list of domains that that text names */
	PRIVSEP_DETACH,
};

/* Forks, so call it before making threads. Returns once config's interfaces are attached. */
int privsep_start(struct privsep *keeper, struct vnf_pipeline *pipeline,
		  const struct options *options, const struct config *config, struct error *error);
/* Returns once the keeper has ended. It may follow a failed start, or itself. */
void privsep_stop(struct privsep *keeper);

/* The caller frees *text, unless that is NULL. Fails with -EPIPE if the keeper has died. */
int privsep_call(struct privsep *keeper, enum privsep_request request, char **text,
		 struct error *error);

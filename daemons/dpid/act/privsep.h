/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The one part of dpid that stays privileged: a child process that never sees a packet. It attaches
 * the filters, puts back any that go missing, reads the config file again, and takes everything
 * down when the daemon's process ends, even by SIGKILL.
 *
 * It trusts the daemon with nothing but the moment: the file's path and the interfaces come from
 * the command line and from the file itself.
 */
#pragma once

#include "config/config.h"

struct privsep;

/* Forks, so call it before making threads. Returns once config's interfaces are attached. */
struct privsep *privsep_start(struct vnf_pipeline *pipeline, const struct options *options,
			      const struct config *config, struct error *error);
/* Returns once all is detached. Takes NULL. */
void privsep_stop(struct privsep *keeper);
bool privsep_is_alive(const struct privsep *keeper);

/* Has the keeper remove the control socket at the end. */
int privsep_own_control(struct privsep *keeper, struct error *error);
/* Gives the text of the config file, for the caller to free. */
char *privsep_read_config(struct privsep *keeper, struct error *error);
/* Moves to the interfaces of the text last read. A failure changes nothing. */
int privsep_commit_config(struct privsep *keeper, struct error *error);

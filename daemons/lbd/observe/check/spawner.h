/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The process that starts the programs of `check = exec`. lbd stays root and gives up the right to
 * change its user, so this one is forked before that. It has no capability and none of lbd's
 * descriptors, and ends when lbd does.
 *
 * Its effective user is SPAWNER_USER, or nobody. Its real one stays lbd's, so that it can signal
 * the programs and they cannot signal it.
 */
#pragma once

#include "observe/check/supervisor.h"

#define SPAWNER_USER "vnfkit-check"

struct spawner;

/* Returns NULL without memory. Any other failure is for spawner_check() to tell. */
struct spawner *spawner_start(void);
void spawner_free(struct spawner *spawner);

/* Says why no program can be run, if so. The first call waits for the process to be ready. */
int spawner_check(struct spawner *spawner, struct error *error);

/*
 * Returns the channel on which a struct run_result will come, or a negative errno. Closing it ends
 * the program. This never blocks.
 */
int spawner_run(struct spawner *spawner, const struct run_request *request);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns the signals that would end the program into an error, so that it can clean up first. */
#pragma once

#include "common/error.h"

#include <stdint.h>

void interrupt_catch(void);

/* Both return -EINTR once such a signal has come. */
int interrupt_check(struct error *error);
int interrupt_sleep(uint64_t ns, struct error *error);

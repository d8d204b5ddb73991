/* SPDX-License-Identifier: BSD-2-Clause */
/* Capabilities, as masks: PRIVILEGE(CAP_NET_ADMIN) | PRIVILEGE(CAP_BPF). */
#pragma once

#include "common/error.h"

#include <stdint.h>
#include <sys/capability.h>

#define PRIVILEGE(capability) (1ULL << (capability))

/* Fails, naming what is missing and the cure, unless the process has all of `needed`. */
int privilege_require(uint64_t needed, struct error *error);

/* Gives up all but `kept` for good. It acts on the calling thread, so call it before making any. */
int privilege_keep_only(uint64_t kept, struct error *error);

/*
 * The same for every capability, and root also becomes `user`. With NULL that is `fallback` if it
 * exists, or else nobody.
 */
int privilege_drop(const char *user, const char *fallback, struct error *error);

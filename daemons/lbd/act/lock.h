/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * There is one lbd in a network namespace: two would share loopback, and adopt each other's flows.
 */
#pragma once

#include "common/error.h"

struct lock;

struct lock *lock_take(struct error *error);
void lock_release(struct lock *lock);
DEFINE_CLEANUP(struct lock *, lock_release)

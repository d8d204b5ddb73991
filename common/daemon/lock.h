/* SPDX-License-Identifier: BSD-2-Clause */
/* Keeps a program to one instance in a network namespace, where two would undo each other's work.
 */
#pragma once

#include "common/error.h"

struct lock;

struct lock *lock_take(const char *program, struct error *error);
void lock_release(struct lock *lock);
DEFINE_CLEANUP(struct lock *, lock_release)

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * virtbench's lock on a guest. Until it expires, vnuioad leaves the guest alone. It is the element
 * that holds virtbench's journal of pins, so any later virtbench can undo what a killed one did:
 *
 *   <measuring expires="UNIX_SECONDS" pid="" started="" pid_namespace="">
 */
#pragma once

#include "config/layouts.h"
#include "common/virt/pin_journal.h"
#include "guest/vm.h"

struct lease {
	struct vm *vm; /* borrowed; NULL while the lease is not held */
	unsigned int term_s;
	struct pin_journal journal;
};

/* Undoes what a dead run left: 1 if there was something, 0 if not, -EBUSY if the run lives. */
int lease_recover(struct vm *vm, struct error *error);

/* Recovers first. Call lease_release() even after a failure. */
int lease_take(struct lease *lease, struct vm *vm, unsigned int term_s, struct error *error);
int lease_renew(struct lease *lease, struct error *error);

/* An empty placement stands for the pinning as found. */
int lease_place(struct lease *lease, const struct placement *placement, struct error *error);

/* Puts back each pin that is still as virtbench set it, and removes the element. */
int lease_release(struct lease *lease, struct error *error);

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * virtbench's hold on a guest: an element in the domain's live metadata. Until it expires, vnuioad
 * leaves the guest alone. It also records the pinning as found and as changed, so that any later
 * virtbench can undo what a killed one did. vnuioad's hook does so too, when the guest arrives.
 *
 *   <measuring version="1" expires="UNIX_SECONDS" pid="" started="" pid_namespace="">
 *     <original>PINS</original> <unlisted>PINS</unlisted>
 *     <applied>PINS</applied> <previous>PINS</previous>
 *   </measuring>
 *
 * <unlisted> has the threads that were found elsewhere than libvirt's <original> says.
 * <previous> is there only while the pins are on their way from it to <applied>.
 */
#pragma once

#include "config/layouts.h"
#include "common/virt/pinning.h"
#include "guest/vm.h"

#define LEASE_URI "urn:vnfkit:virtbench"

struct lease {
	struct vm *vm; /* borrowed; NULL while the lease is not held */
	unsigned int term_s;
	struct pinning original;
	struct pinning unlisted;
	struct pinning applied;
	struct pinning previous;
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

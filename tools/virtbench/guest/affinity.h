/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A guest's pinning as the kernel has it, which differs from libvirt's after taskset(1), on a host
 * with isolated CPUs, or without the cpuset controller. These act only as root on qemu:///system.
 */
#pragma once

#include "common/virt/pinning.h"
#include "guest/vm.h"

/* Adds to `unlisted` the CPUs of each thread that does not run where `listed` says. */
int affinity_read(const struct vm *vm, const struct pinning *listed, struct pinning *unlisted,
		  struct error *error);

/* After libvirt has applied `listed`: moves the threads that it missed, and those of `unlisted`. */
void affinity_settle(const struct vm *vm, const struct pinning *listed,
		     const struct pinning *unlisted);

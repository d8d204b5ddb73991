/* SPDX-License-Identifier: BSD-2-Clause */
/* A running domain of this host's libvirt, and what its live definition says. */
#pragma once

#include "common/virt/pinning.h"

#include <limits.h>
#include <net/if.h>

struct vm {
	const char *uri; /* borrowed; NULL for libvirt's default */
	virConnectPtr connection;
	virDomainPtr handle;
	unsigned int id; /* changes when the guest is started again */
	int vcpu_count;	 /* those that are plugged in */
	char name[256];
	char uuid[VIR_UUID_STRING_BUFLEN];
	char accelerator[16];			     /* "kvm" or "tcg" */
	unsigned long qemu_version, libvirt_version; /* as libvirt packs them, or 0 */
	bool is_system;				     /* as against a user's session */
	bool has_agent;
	char bridge[IF_NAMESIZE]; /* each of these is "" if there is none */
	char macs[1024];
	char disk_source[PATH_MAX];
	char disk_target[32];
};

/* `name` may also be a UUID or an id. A paused guest is accepted: see vm_check(). */
struct vm *vm_open(const char *uri, const char *name, struct error *error);
void vm_free(struct vm *vm);
DEFINE_CLEANUP(struct vm *, vm_free)

/* Connects again if libvirtd has restarted, which replaces `handle`. */
int vm_reconnect(struct vm *vm, struct error *error);

/* Fails with -ESRCH if the guest that was opened is no more, and with -EAGAIN if it is halted. */
int vm_check(const struct vm *vm, struct error *error);
/* Whether it has been saved or migrated. Of a guest that is no longer defined, nobody knows. */
bool vm_has_left(const struct vm *vm);

/* Adds to `unlisted` the CPUs of each thread that does not run where libvirt's `listed` says. */
int affinity_read(const struct vm *vm, const struct pinning *listed, struct pinning *unlisted,
		  struct error *error);
/* After libvirt has applied `listed`: moves the threads that it missed, and those of `unlisted`. */
void affinity_settle(const struct vm *vm, const struct pinning *listed,
		     const struct pinning *unlisted);

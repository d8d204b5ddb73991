/* SPDX-License-Identifier: BSD-2-Clause */
/* Which CPUs libvirt allows each of a domain's threads. */
#pragma once

#include "common/virt/cpuset.h"
#include "common/virt/domain.h"

enum pin_kind {
	PIN_VCPU,
	PIN_EMULATOR,
	PIN_IOTHREAD,
};

struct pin {
	enum pin_kind kind;
	unsigned int id; /* 0 for the emulator */
	struct cpuset cpus;
};

/* A zeroed one is empty. Functions that fill one need it empty, and may leave a part on failure. */
struct pinning {
	struct pin *pins;
	size_t count;
};

void pinning_clear(struct pinning *pinning);

/* Adds or replaces a pin, or each of several. These two fail only with -ENOMEM. */
int pinning_set(struct pinning *pinning, enum pin_kind kind, unsigned int id,
		const struct cpuset *cpus);
int pinning_copy(struct pinning *to, const struct pinning *from);

/* NULL if there is no such pin. */
const struct cpuset *pinning_find(const struct pinning *pinning, enum pin_kind kind,
				  unsigned int id);
bool pinning_has(const struct pinning *pinning, const struct pin *pin);
bool pinning_equal(const struct pinning *a, const struct pinning *b);

/*
 * Every vCPU, the emulator and every I/O thread of a <domain>. One without a pin gets `unpinned`,
 * which the domain's own default replaces first, if it has one.
 */
int pinning_from_definition(const xmlNode *domain, struct cpuset *unpinned, struct pinning *pinning,
			    struct error *error);
/* The same for a running domain. */
int pinning_read(virDomainPtr domain, struct pinning *pinning, struct error *error);
/*
 * Sets the live pins that differ from `current`, or all if that is NULL. Without cgroups libvirt
 * moves only the emulator's first thread: see threads_follow_emulator().
 */
int pinning_apply(virDomainPtr domain, const struct pinning *pinning, const struct pinning *current,
		  struct error *error);

/* As children of `parent`, in the form that <cputune> has: <vcpupin vcpu="0" cpuset="2-3"/>. */
int pinning_to_xml(const struct pinning *pinning, xmlNode *parent, struct error *error);
int pinning_from_xml(const xmlNode *parent, struct pinning *pinning, struct error *error);
void pinning_remove_from_xml(xmlNode *parent);

/* SPDX-License-Identifier: BSD-2-Clause */
/* The host, the guest and the paths between them: checks that they can run probes, and runs those.
 */
#pragma once

#include "vm.h"
#include "probes.h"
#include "settings.h"
#include "side.h"
#include "support/address.h"

struct rig {
	const struct settings *settings;
	struct vm *vm; /* borrowed; NULL with --host-only, where the guest is the host again */
	struct side host;
	struct side guest;
	struct address_text host_address; /* as the guest reaches it, or "" */
};

/* Chooses the disks and the host's address, and runs nothing. */
void rig_init(struct rig *rig, const struct settings *settings, struct vm *vm);

/* Sends next to nothing along each path that a network probe will take. */
int rig_try_paths(const struct rig *rig, const struct probe *probe, struct error *error);

/* Adds one sample to each series of the row, or to neither. */
int rig_sample(const struct rig *rig, struct row *row, bool guest_first, struct error *error);

/* SPDX-License-Identifier: BSD-2-Clause */
/* The host, the guest and the paths between them, on which the probes run. */
#pragma once

#include "guest/vm.h"
#include "measure/probes.h"
#include "config/settings.h"
#include "measure/target.h"
#include "common/net/address.h"

struct testbed {
	const struct settings *settings;
	struct vm *vm; /* borrowed; NULL with --host-only, where the guest is the host again */
	struct target host;
	struct target guest;
	struct address_text host_address; /* as the guest reaches it, or "" */
};

/* Chooses the disks and the host's address, and runs nothing. */
void testbed_init(struct testbed *testbed, const struct settings *settings, struct vm *vm);

/* Sends next to nothing along each path that a network probe will take. */
int testbed_try_paths(const struct testbed *testbed, const struct probe *probe,
		      struct error *error);

/* Adds one sample to each series of the row, or to neither. */
int testbed_sample(const struct testbed *testbed, struct row *row, bool guest_first,
		   struct error *error);

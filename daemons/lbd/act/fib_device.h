/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * bpf_fib_lookup() answers only for an interface that forwards. Where the host's do not, lbd keeps
 * a tun device that does. It is down and has no address, so it opens nothing. It outlives lbd as
 * the datapath does.
 */
#pragma once

#include "observe/network.h"

/* `always` asks for it where the host forwards too. Returns its ifindex, 0 if none is needed, or a
 * negative errno. */
int fib_device_ensure(const struct config *config, const struct network *network, bool always,
		      struct error *error);
int fib_device_remove(struct error *error);

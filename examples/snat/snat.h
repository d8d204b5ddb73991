/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include <vnf/bpf/packet.h>

#define SNAT_BINDINGS 131072

/* Its key is a packet's tuple. A flow has one for each direction. */
struct binding {
	struct packet_tuple to;
	__u64 used_ns;
};

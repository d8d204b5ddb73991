/* SPDX-License-Identifier: BSD-2-Clause */
/* Cuts an IPv4 packet to fit an MTU, as a router must and eBPF cannot. A pure function. */
#pragma once

#include <vnf/bpf/packet.h>

#include <stddef.h>
#include <stdint.h>

typedef void fragment_emit_fn(void *context, const uint8_t *frame, size_t bytes);

/* Emits whole frames. Returns -EINVAL, having emitted none, if the packet is cut or unsound. */
int fragment_split(const uint8_t *frame, size_t frame_bytes, const struct packet *packet,
		   unsigned int mtu, fragment_emit_fn *emit, void *context);

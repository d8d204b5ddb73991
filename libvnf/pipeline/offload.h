/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Works out what offloads a packet had when it was handed up. eBPF cannot see that a checksum is
 * still to be completed, but such a checksum's field holds the sum of the pseudo-header alone.
 */
#pragma once

#include <linux/virtio_net.h>

#include <vnf/listener.h>

/* Offsets in the result count from the start of packet->data. */
struct virtio_net_hdr offload_describe(const struct vnf_packet *packet);

/*
 * Turns `headers`, a copy of the packet up to its UDP payload, into those of segment `number` with
 * `payload_bytes`, whose checksum is left to be completed.
 */
void offload_segment_udp(const struct vnf_packet *packet, uint8_t *headers, unsigned int number,
			 size_t payload_bytes);

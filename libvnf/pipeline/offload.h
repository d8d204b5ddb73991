/* SPDX-License-Identifier: BSD-2-Clause */
/* The checksums and the segmentation of a packet that is sent back. */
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

/* Gives `data`, a changed copy of the packet, checksums that are as right as the packet's. */
int offload_mend(const struct vnf_packet *packet, uint8_t *data, size_t bytes);

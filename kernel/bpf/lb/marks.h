/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* How lbd points out its own packets, its peers, and its QUIC servers to the datapath. */
#pragma once

#include "bpf/lb/layout.h"

/* The priority of a health check that is to go as direct return does, plus its backend's id. */
#define LB_CHECK_TAG (0x766cU << 16)
/* With no id, the packet has only asked what the host's NAT rules make of it, and is dropped. */
#define LB_PROBE_TAG LB_CHECK_TAG

/* Among the enum lb_link_flag: the link only leads to backends, and no flow begins there. */
#define LB_LINK_REPLIES_ONLY 128

#define LB_RELAY_PROTOCOL 255
#define LB_QUIC_ID_PROTOCOL 254

/*
 * An entry of lb_endpoints for another balancer of the service. It is known by its MAC address,
 * with an `ifindex` of 0, or else by the tunnel device that its packets come out of.
 */
PACKET_INLINE struct lb_endpoint_key lb_relay_key(__u16 service, const __u16 *mac, __u32 ifindex)
{
	return (struct lb_endpoint_key){
		.address.words = { mac[0] | (__u32)mac[1] << 16, mac[2], ifindex },
		.port = service,
		.protocol = LB_RELAY_PROTOCOL,
	};
}

/* An entry of lb_endpoints whose `service` is the backend that has this `quic_id`. */
PACKET_INLINE struct lb_endpoint_key lb_quic_id_key(__u16 service, const union packet_address *id)
{
	return (struct lb_endpoint_key){ *id, service, .protocol = LB_QUIC_ID_PROTOCOL };
}

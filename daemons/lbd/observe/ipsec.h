/* SPDX-License-Identifier: BSD-2-Clause */
/* The host's IPsec policies, as they bear on a client's packet for a local server and its reply. */
#pragma once

#include "observe/listeners.h"
#include "common/net/netlink.h"

/* Its selector is turned to face a client's packet, whichever way the policy goes. */
struct ipsec_policy {
	struct prefix client, server;
	uint8_t protocol;		   /* or 0 for any */
	uint16_t client_port, server_port; /* the same */
	uint32_t mark, mark_mask;
	uint32_t priority;
	bool outbound;
	bool forbids_clear; /* it blocks, or demands a transformation */

	/* What it demands of the outermost SA. Zero stands for any. */
	bool transforms, tunnel;
	uint32_t reqid, spi; /* the SPI in network order */
	struct address tunnel_source;
};

/* By priority. Of each direction, the first that matches decides. */
struct ipsec_policies {
	struct ipsec_policy *items;
	size_t count;
};

/* A socket that becomes readable when a policy changes. NULL if the kernel has no IPsec. */
struct netlink *ipsec_monitor(void);

/* Replaces `policies`, unless it fails. Leaves none if none forbids anything. */
int ipsec_read(struct ipsec_policies *policies);

/* Whether packets may arrive in transport mode. */
bool ipsec_has_transport(const struct ipsec_policies *policies);

/* Whether it covers any of the server's ports. */
bool ipsec_covers(const struct ipsec_policy *policy, const struct listener *server);

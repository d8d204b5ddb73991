/* SPDX-License-Identifier: BSD-2-Clause */
/* All that a running lbd holds, and keeping the kernel in step with its config and the network. */
#pragma once

#include "act/backend_probes.h"
#include "act/firewall.h"
#include "act/flow_gc.h"
#include "act/hooks.h"
#include "act/pool.h"
#include "act/sync.h"
#include "act/upcalls.h"
#include "act/vip_routes.h"
#include "common/daemon/daemon.h"

/* Starts zeroed, but for the path. */
struct balancer {
	const char *path; /* of the config */
	struct daemon *daemon;
	struct netlink *monitor;
	struct netlink *link_monitor, *filter_monitor; /* of changes that cannot wait a second */
	uint64_t next_hurry_ns;
	bool hurried; /* and has yet to act on it */

	struct config *config;
	struct network *network;
	struct registry *registry;
	struct backend_probes probes;
	struct pool pool;
	uint64_t next_plan_ns;
	struct error pool_fault; /* why the last plan is not in force */
	bool network_stale;	 /* something changed since it was observed */
	bool tables_stale;	 /* they lag behind the config or the registry */

	struct datapath *datapath;
	struct vnf_hooks *hooks;
	/* The names of those balanced at the start. One that is made anew still has its clients. */
	char first_interfaces[CONFIG_INTERFACES_MAX * IF_NAMESIZE + 1];
	struct firewall firewall;
	struct upcalls *upcalls;
	struct vip_tun tun;
	struct flow_gc gc;
	struct sync *sync; /* NULL while it is off */
	bool serving;	   /* the datapath has been given its endpoints */
};

/* Begins to follow the host's firewall, unless it does so already. */
int balancer_watch_firewall(struct balancer *balancer, struct error *error);

/* Makes the VIP tun once the network shows a need for it. */
struct network *balancer_observe(struct balancer *balancer, const struct config *config,
				 struct error *error);

/*
 * Puts a checked config and its network in force, and takes both over. After a failure the old ones
 * stay, and balancer_reconcile() removes whatever was prepared for the new.
 */
int balancer_apply(struct balancer *balancer, struct config **config, struct network **network,
		   struct error *error);

/*
 * Gives the services the backends that DNS and these edits call for, without waiting for their
 * first checks. `abrupt` is as in struct pool_sources. After a failure nothing has changed.
 */
int balancer_set_backends(struct balancer *balancer, const json_t *edits,
			  const struct service_config *abrupt, struct error *error);

/* Takes DNS replies in, sends the queries that are due, and follows what has changed. */
daemon_handler balancer_follow_names;

/* Puts changed weights in force now, instead of at the next tick. */
void balancer_update_weights(struct balancer *balancer);

/* Reconciles now, or at a tick soon if it has just done so. */
void balancer_hurry(struct balancer *balancer);

/* Follows the probes and the firewall, and takes a step of flow_gc. */
daemon_handler balancer_tick;
/* Follows the network, puts back what was removed, and tries again what failed. */
daemon_handler balancer_reconcile;

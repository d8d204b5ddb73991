/* SPDX-License-Identifier: BSD-2-Clause */
/* The running daemon: it observes the network and the backends, and keeps the datapath in step. */
#pragma once

#include "act/datapath.h"
#include "observe/network.h"
#include "act/vip_tun.h"
#include "act/flow_gc.h"
#include "observe/backend_probes.h"

#include "common/daemon/daemon.h"

struct balancer {
	struct daemon *daemon;
	const char *path;
	struct config *config;
	struct network *network;
	struct datapath *datapath;
	struct registry *registry;
	struct backend_probes watch;
	struct flow_gc gc;
	struct vnf_hooks *hooks;
	struct upcalls *upcalls;
	struct vnf_tun vip_tun;
	bool tun_wanted; /* once the network has shown a need for it */
	bool tun_made;	 /* at some time */

	struct netlink *monitor;

	bool adopted;	    /* the datapath is an earlier lbd's */
	bool network_stale; /* something changed since it was observed */
	bool tables_stale;  /* they lag behind the config or the registry */
	uint64_t availability_digest;
};

struct balancer balancer_unstarted(const char *config_path);

/* Its life, as struct daemon_type has it. */
int balancer_start(void *balancer, struct daemon *daemon, struct error *error);
int balancer_reload(void *balancer, struct error *error);
int balancer_stop(void *balancer, enum daemon_end end, struct error *error);

/* Removes what an lbd that is no longer running left. Returns the exit status. */
int balancer_detach(void);

/* Puts changed weights in force now, instead of at the next tick. */
void balancer_update_weights(struct balancer *balancer);

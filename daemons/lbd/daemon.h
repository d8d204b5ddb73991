/* SPDX-License-Identifier: BSD-2-Clause */
/* The running daemon: it observes the network and the backends, and keeps the datapath in step. */
#pragma once

#include "act/datapath.h"
#include "observe/network.h"
#include "act/vip_tun.h"
#include "act/flow_gc.h"
#include "observe/backend_probes.h"

#include "common/daemon/loop.h"

struct balancer {
	struct config *config;
	struct network *network;
	struct datapath *datapath;
	struct registry *registry;
	struct backend_probes watch;
	struct flow_gc sweep;
	struct hooks *hooks;
	struct errands *errands;
	struct lock *lock;
	struct tun vip_tun;
	bool tun_wanted; /* once the network has shown a need for it */
	bool tun_made;	 /* at some time */

	struct loop *loop;
	struct control *control;
	struct metrics *metrics;
	struct nl_sock *monitor;
	struct event *monitor_event;

	bool adopted;	    /* the datapath is an earlier lbd's */
	bool network_stale; /* something changed since it was observed */
	bool tables_stale;  /* they lag behind the config or the registry */
	uint64_t availability_digest;
	struct error fault; /* what keeps the host from being as it should, or empty */
};

/* Runs until told to stop. Returns the exit status. */
int balancer_run(const char *config_path);

/* Removes what an lbd that is no longer running left. Returns the exit status. */
int balancer_detach(void);

/* Puts changed weights in force now, instead of at the next tick. */
void balancer_update_weights(struct balancer *balancer);

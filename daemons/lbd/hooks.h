/* SPDX-License-Identifier: BSD-2-Clause */
/* Where the datapath is attached, and keeping that as the network wants it. */
#pragma once

#include "datapath.h"
#include "network.h"

struct hooks;

/* Finds what an earlier lbd left attached. */
struct hooks *hooks_discover(struct error *error);
void hooks_free(struct hooks *hooks);
DEFINE_CLEANUP(struct hooks *, hooks_free)

/* The id of a program that the earlier lbd left, or 0. */
uint32_t hooks_earlier_program(const struct hooks *hooks);

/*
 * Replaces the XDP programs of an earlier lbd by xdp_fd, or removes them if that is negative.
 * Unlike all else here, this needs CAP_SYS_ADMIN.
 */
int hooks_succeed_xdp(struct hooks *hooks, int xdp_fd, struct error *error);

/* Attaches wherever the network calls for it, also where someone removed us, and detaches
 * elsewhere. */
int hooks_sync(struct hooks *hooks, const struct datapath *datapath, const struct network *network,
	       struct error *error);

/* `xdp_fd` is the XDP program to remove, or negative. */
int hooks_detach(struct hooks *hooks, int xdp_fd, struct error *error);

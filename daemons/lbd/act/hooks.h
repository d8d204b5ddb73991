/* SPDX-License-Identifier: BSD-2-Clause */
/* Where the datapath is attached, and keeping that as the network wants it. */
#pragma once

#include "act/datapath.h"
#include "observe/network.h"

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

/*
 * Attaches wherever the network calls for it, also where someone removed us. Unless `strict`, a
 * link that was only guessed at and refuses from the first is passed over, with one warning.
 */
int hooks_attach(struct hooks *hooks, const struct datapath *datapath,
		 const struct network *network, bool strict, struct error *error);

/* Hooks go with their link. The network must be newer than the last attach. */
void hooks_forget_deleted(struct hooks *hooks, const struct network *network);

/*
 * Detaches wherever the network does not call for it: everywhere, if that is NULL. The next call
 * tries again where this one fails.
 */
int hooks_detach(struct hooks *hooks, const struct network *network, int xdp_fd,
		 struct error *error);

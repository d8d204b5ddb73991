/* SPDX-License-Identifier: BSD-2-Clause */
/* Where the datapath is attached, and keeping that as the network wants it. */
#pragma once

#include "act/datapath.h"
#include "observe/network.h"

#include <vnf/hooks.h>

DEFINE_CLEANUP(struct vnf_hooks *, vnf_hooks_free)

/* Finds what an earlier lbd left attached. `earlier` is the id of a program of it, or 0. */
struct vnf_hooks *hooks_adopt(const struct network *network, uint32_t *earlier,
			      struct error *error);

/* Puts our programs in place of an earlier lbd's. Like adopting, this needs CAP_SYS_ADMIN. */
int hooks_take_over(struct vnf_hooks *hooks, const struct datapath *datapath,
		    const struct network *network, struct error *error);

/*
 * Attaches wherever the network calls for it, also where someone removed us. A link that was only
 * autodetected and refuses from the first is passed over, with one warning, unless it refuses at tc
 * and is among the names in `required`. If that is NULL, every refusal is a failure, but a
 * spare link's, and one at XDP of a link that the config does not name.
 */
int hooks_attach(struct vnf_hooks *hooks, const struct datapath *datapath,
		 const struct network *network, const char *required, struct error *error);
/* Whether the link has refused from the first, so that nothing is balanced on it. */
bool hooks_passed_over(const struct vnf_hooks *hooks, const struct link *link);

/* Hooks go with their link. The network must be newer than the last attach. */
void hooks_forget_deleted(struct vnf_hooks *hooks, const struct network *network);

/*
 * Detaches wherever the network does not call for it: everywhere, if that is NULL. The next call
 * tries again where this one fails.
 */
int hooks_detach(struct vnf_hooks *hooks, const struct network *network, struct error *error);

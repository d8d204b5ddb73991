/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One poll of an agent: discovery if v3 needs it, the scalars, and hrProcessorLoad if they do not
 * suffice. Each poll has a socket of its own, because datagrams that wait for a dead neighbour
 * would fill the send buffer of a shared one.
 */
#pragma once

#include "observe/load/load_track.h"
#include "observe/peer.h"
#include "observe/load/snmp_codec.h"

struct snmp_poll;

/* Called once, from the event loop, with a sample or else a reason. It must free the poll. */
typedef void snmp_poll_done_fn(void *arg, const struct load_sample *sample, const char *reason);

/* What the pointers refer to must outlive the poll. */
struct snmp_poll_order {
	const union peer *peer;
	const struct snmp_access *access;
	struct snmp_engine *engine;
	bool want_processors;
	snmp_poll_done_fn *done;
	void *arg;
};

/* Returns NULL without memory. */
struct snmp_poll *snmp_poll_start(struct event_base *base, const struct snmp_poll_order *order);

/* Also cancels one that is under way. */
void snmp_poll_free(struct snmp_poll *poll);

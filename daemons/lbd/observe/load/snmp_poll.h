/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One poll of an agent: discovery if v3 needs it, the scalars, and hrProcessorLoad if they do not
 * suffice. Each poll has a socket of its own, because datagrams that wait for a dead neighbour
 * would fill the send buffer of a shared one.
 */
#pragma once

#include "observe/load/load_track.h"
#include "observe/probe_scheduler.h"
#include "observe/load/snmp_codec.h"

struct snmp_poll;

/* Called once, from the event loop, with a sample or else a reason. It must free the poll. */
typedef void snmp_poll_done_fn(void *arg, const struct load_sample *sample, const char *reason);

struct snmp_agent {
	struct endpoint endpoint;
	const struct snmp_access *access;
	struct snmp_engine engine;
};

/* The agent must outlive the poll. Returns NULL without memory. */
struct snmp_poll *snmp_poll_start(struct event_base *base, struct snmp_agent *agent,
				  bool want_processors, snmp_poll_done_fn *done, void *arg);

/* Also cancels one that is under way. */
void snmp_poll_free(struct snmp_poll *poll);

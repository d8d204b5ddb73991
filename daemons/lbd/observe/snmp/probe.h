/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The free cores of backends, read from their SNMP agents (v2c and v3).
 *
 * A probe polls one agent. Backends with the same address and options share a probe. Polls are
 * spread over the interval and never block, so a silent agent delays nothing.
 *
 * A poll is discovery if v3 needs it, the scalars, and hrProcessorLoad if they do not suffice. Each
 * has a socket of its own, because datagrams that wait for a dead neighbour would fill the send
 * buffer of a shared one.
 *
 * Everything runs on the thread of the event base; net-snmp has no locks, so no other thread may
 * use it. Nothing here logs. Addresses and options are copied. Callbacks come from the event loop,
 * never from within a call to this module, and must not put a probe.
 */
#pragma once

#include "decide/load.h"

struct event_base;
struct load;
struct load_probe;

/* Called when `state` or `free_cores` has changed: up to once per agent and interval. */
typedef void load_change_fn(void *arg);

/*
 * Polls use at most a quarter of the soft RLIMIT_NOFILE at once, so raise that first. Returns NULL
 * on failure. Put the probes before freeing this.
 */
struct load *load_new(struct event_base *base, load_change_fn *on_change, void *arg);
void load_free(struct load *load);

/*
 * Finds or starts the probe of an agent, or returns NULL without memory. A probe that has no value
 * yet goes on from that of `earlier`, unless that is NULL.
 */
struct load_probe *load_probe_get(struct load *load, const struct address *address,
				  const struct load_options *options,
				  const struct load_probe *earlier);
void load_probe_put(struct load_probe *probe);

/* Sets the value that an earlier process had found, as a stale one. Does not call back. */
void load_probe_seed(struct load_probe *probe, double free_cores);

/* Stays valid and current until the probe is put. */
const struct load_status *load_probe_status(const struct load_probe *probe);

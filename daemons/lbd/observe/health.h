/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Health checks of backends, with rise and fall counts. The exchanges themselves are in check/.
 *
 * A probe checks one backend once per interval. The probes of one context are spread over their
 * interval and share a bound on open sockets, or on running programs. A check that fails for want
 * of a local resource (descriptors, ports, memory) says nothing of the backend and is only counted.
 *
 * Everything runs on the thread of the event base, and nothing here logs. The process must ignore
 * SIGPIPE. Addresses and options are copied. Callbacks come from the event loop, never from within
 * a call to this module, and may free any probe.
 */
#pragma once

#include "config/check_keys.h"
#include "observe/check/verdict.h"
#include "common/net/address.h"

#define HEALTH_PROGRAMS_MAX 32

struct event_base;
struct health;
struct health_probe;
struct spawner;

struct health_status {
	bool up;
	bool unproven;	   /* not up, for want of a first result, which alone decides */
	bool silent;	   /* it has not answered `fall` checks in a row, not even by a refusal */
	uint32_t silences; /* such checks in a row */
	uint32_t streak;   /* results in a row that contradict `up` */
	uint64_t passed;   /* checks */
	uint64_t failed;   /* checks */
	uint64_t skipped;  /* checks not made for want of a local resource */
	uint64_t transitions; /* changes of `up` */
	uint64_t duration_ns; /* of the last check */
	/* Why the last check did not pass, or empty. What a backend or a program said is escaped.
	 */
	char error[CHECK_REASON_SIZE];
};

/* The way that a service's traffic takes to a backend, where a plain connection's is another. */
struct health_path {
	struct address source;	/* an address of this host to send from, or all zero */
	uint32_t direct_tag;	/* the priority that has the datapath send by direct return, or 0 */
	struct address service; /* which the backend then must have */
};

/* Called when `up`, `unproven` or `silent` has changed. */
typedef void health_change_fn(void *arg, bool up);

/* Counts one check, and changes `up` after `rise` passes or `fall` failures in a row. Pure. */
void health_status_count(struct health_status *status, bool passed, uint32_t rise, uint32_t fall);

/*
 * Checks use at most half of the soft RLIMIT_NOFILE at once, so raise that first. Returns NULL
 * without memory. Free the probes before this. Only programs need the spawner.
 */
struct health *health_new(struct event_base *base, struct spawner *spawner);
void health_free(struct health *health);

/* `up` is the state to begin in. Returns NULL without memory. */
struct health_probe *health_probe_new(struct health *health, const struct endpoint *backend,
				      const struct health_options *options, bool up,
				      health_change_fn *on_change, void *arg);
void health_probe_free(struct health_probe *probe);

/* Replaces the backend and the options, and keeps state and counters; equal ones change nothing. */
void health_probe_configure(struct health_probe *probe, const struct endpoint *backend,
			    const struct health_options *options);

void health_probe_set_path(struct health_probe *probe, const struct health_path *path);
/* Goes on from what was found before. An unproven backend is checked at once. */
void health_probe_resume(struct health_probe *probe, const struct health_status *status);

/* Stays valid and current for as long as the probe lives. */
const struct health_status *health_probe_status(const struct health_probe *probe);

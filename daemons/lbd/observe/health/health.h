/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Health checks of backends: TCP, HTTP and HTTPS, with rise and fall counts.
 *
 * A probe checks one backend once per interval. The probes of one context are spread over their
 * interval and share a bound on open sockets. A check that fails for want of a local
 * resource (descriptors, ports, memory) says nothing of the backend and is only counted.
 *
 * HTTPS checks do NOT verify the certificate: they ask whether the server answers, not who it is.
 *
 * Everything runs on the thread of the event base, and nothing here logs. The process must ignore
 * SIGPIPE. Addresses and options are copied. Callbacks come from the event loop, never from within
 * a call to this module, and may free any probe.
 */
#pragma once

#include "common/net/address.h"

#define HEALTH_PATH_SIZE 512
#define HEALTH_HOST_SIZE 256
#define HEALTH_ERROR_SIZE 128

struct event_base;
struct health;
struct health_probe;

enum health_kind {
	HEALTH_TCP,
	HEALTH_HTTP,
	HEALTH_HTTPS,
};

/* Zero or empty stands for the default, until health_options_finish(). */
struct health_options {
	enum health_kind kind;
	uint16_t port;		     /* in host order; default: the port of the address */
	char path[HEALTH_PATH_SIZE]; /* default: "/" */
	char host[HEALTH_HOST_SIZE]; /* Host header and TLS server name; default: the address */
	uint16_t status_min;	     /* default: 200 to 399 */
	uint16_t status_max;	     /* default: status_min alone */
	uint64_t interval_ns;	     /* default: 2 s */
	uint64_t timeout_ns;	     /* of a whole check; default: the interval, from 1 s to 5 s */
	uint32_t rise;		     /* passes in a row that bring a backend up; default: 2 */
	uint32_t fall;		     /* failures in a row that take it down; default: 3 */
};

struct health_status {
	bool up;
	uint32_t streak;      /* results in a row that contradict `up` */
	uint64_t passed;      /* checks */
	uint64_t failed;      /* checks */
	uint64_t skipped;     /* checks not made for want of a local resource */
	uint64_t transitions; /* changes of `up` */
	uint64_t duration_ns; /* of the last check */
	/* Why the last check did not pass, or empty. Holds no text from the network. */
	char error[HEALTH_ERROR_SIZE];
};

typedef void health_change_fn(void *arg, bool up);

/* Refuses options that are of no use, and fills in the defaults. Probes need that done. */
int health_options_finish(struct health_options *options, struct error *error);
int health_path_check(const char *path, struct error *error);

/* Counts one check, and changes `up` after `rise` passes or `fall` failures in a row. Pure. */
void health_status_count(struct health_status *status, bool passed, uint32_t rise, uint32_t fall);

/*
 * Checks use at most half of the soft RLIMIT_NOFILE at once, so raise that first. Returns NULL
 * without memory. Free the probes before this.
 */
struct health *health_new(struct event_base *base);
void health_free(struct health *health);

/* `up` is the state to begin in. Returns NULL without memory. */
struct health_probe *health_probe_new(struct health *health, const struct endpoint *backend,
				      const struct health_options *options, bool up,
				      health_change_fn *on_change, void *arg);
void health_probe_free(struct health_probe *probe);

/* Replaces the options and keeps state and counters; equal ones change nothing. */
void health_probe_configure(struct health_probe *probe, const struct health_options *options);

/* Stays valid and current for as long as the probe lives. */
const struct health_status *health_probe_status(const struct health_probe *probe);

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Health checks of backends: TCP, HTTP and HTTPS, with rise and fall counts.
 *
 * A probe checks one backend once per interval and begins as up. The probes of one context are
 * spread over their interval and share a bound on open sockets. A check that fails for want of a
 * local resource (descriptors, ports, memory) says nothing of the backend and is only counted.
 *
 * HTTPS checks do NOT verify the certificate: they ask whether the server answers, not who it is.
 *
 * Everything runs on the thread of the event base, and nothing here logs. The process must ignore
 * SIGPIPE. Addresses and options are copied. Callbacks come from the event loop, never from within
 * a call to this module, and may free any probe.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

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

/* Zero or empty stands for the default. */
struct health_options {
	enum health_kind kind;
	uint16_t port;		     /* in host order; default: the port of the address */
	char path[HEALTH_PATH_SIZE]; /* default: "/" */
	char host[HEALTH_HOST_SIZE]; /* Host header and TLS server name; default: the address */
	uint16_t status_min;	     /* default: 200 to 399 */
	uint16_t status_max;	     /* default: status_min alone */
	uint32_t interval_ms;	     /* default: 2 s */
	uint32_t timeout_ms;	     /* of a whole check; default: the interval, from 1 s to 5 s */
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
	uint64_t duration_us; /* of the last check */
	/* Why the last check did not pass, or empty. Holds no text from the network. */
	char error[HEALTH_ERROR_SIZE];
};

typedef void health_change_fn(void *arg, bool up);

/* Returns NULL if the options are usable, or else a static sentence on what is wrong. */
const char *health_options_check(const struct health_options *options);

/*
 * At most max_sockets checks run at once, and the rest wait their turn; 0 means half of the soft
 * RLIMIT_NOFILE, so raise that first. Returns NULL without memory. Free the probes before this.
 */
struct health *health_new(struct event_base *base, unsigned int max_sockets);
void health_free(struct health *health);

/* Starts to check an AF_INET or AF_INET6 address. Returns NULL with errno EINVAL or ENOMEM. */
struct health_probe *health_probe_new(struct health *health, const struct sockaddr *address,
				      const struct health_options *options,
				      health_change_fn *on_change, void *arg);
void health_probe_free(struct health_probe *probe);

/* Replaces the options and keeps state and counters; equal ones change nothing. 0 or -EINVAL. */
int health_probe_configure(struct health_probe *probe, const struct health_options *options);

/* Sets the state that an earlier process had found. Does not call back. */
void health_probe_seed(struct health_probe *probe, bool up);

/* Stays valid and current for as long as the probe lives. */
const struct health_status *health_probe_status(const struct health_probe *probe);

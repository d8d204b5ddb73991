/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The free cores of backends, read from their SNMP agents (v2c and v3).
 *
 * A probe follows one backend. Probes with the same address and options share one poll. Polls are
 * spread over the interval and never block, so a silent agent delays nothing.
 *
 * Everything runs on the thread of the event base; net-snmp has no locks, so no other thread may
 * use it. Nothing here logs. Addresses and options are copied. Callbacks come from the event loop,
 * never from within a call to this module, and must not free or configure a probe.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

#define LOAD_SECRET_SIZE 256
#define LOAD_USER_SIZE 33
#define LOAD_REASON_SIZE 192

struct event_base;
struct load;
struct load_probe;

enum load_measure {
	LOAD_MEASURE_CPU,     /* the raw CPU counters, or else hrProcessorLoad */
	LOAD_MEASURE_LOADAVG, /* cores minus the one-minute load average */
};

enum load_auth {
	LOAD_AUTH_SHA,
	LOAD_AUTH_SHA224,
	LOAD_AUTH_SHA256,
	LOAD_AUTH_SHA384,
	LOAD_AUTH_SHA512,
	LOAD_AUTH_MD5,
};

enum load_priv {
	LOAD_PRIV_AES,
	LOAD_PRIV_AES192,
	LOAD_PRIV_AES256,
};

/* The keywords of the three enums above, in their order, each list ending with NULL. */
extern const char *const load_measure_names[];
extern const char *const load_auth_names[];
extern const char *const load_priv_names[];

/* Zero or empty stands for the default. A user selects v3, whose passphrases set the level. */
struct load_options {
	enum load_measure measure;
	uint16_t port;			  /* in host order; default: 161 */
	uint32_t interval_ms;		  /* default: 5 s */
	uint32_t hold_ms;		  /* how long a value stays stale; default: 6 intervals */
	char community[LOAD_SECRET_SIZE]; /* default: "public" */
	char user[LOAD_USER_SIZE];
	enum load_auth auth;
	char auth_passphrase[LOAD_SECRET_SIZE];
	enum load_priv priv;
	char priv_passphrase[LOAD_SECRET_SIZE];
};

enum load_state {
	LOAD_WAITING, /* no reading yet: neutral */
	LOAD_FRESH,
	LOAD_STALE,  /* the agent gives no readings; the last one is kept */
	LOAD_SILENT, /* it has given none for the hold time: neutral */
};

enum load_source {
	LOAD_SOURCE_NONE,
	LOAD_SOURCE_COUNTERS,
	LOAD_SOURCE_PROCESSORS,
	LOAD_SOURCE_LOADAVG,
};

struct load_status {
	enum load_state state;
	enum load_source source;
	uint32_t cores;	   /* 0 until known */
	double free_cores; /* smoothed, at least 5% of the cores; 0 while waiting or silent */
	double reading;	   /* the free cores last read, as they were */
	uint64_t polls;	   /* that have ended */
	uint64_t failures; /* polls without a usable answer */
	/* Why there is no new reading, or empty. Holds no secret and no text from the network. */
	char reason[LOAD_REASON_SIZE];
};

/* Called when `state` or `free_cores` has changed: up to once per agent and interval. */
typedef void load_change_fn(void *arg);

const char *load_state_name(enum load_state state);
const char *load_source_name(enum load_source source);

/*
 * The free cores to assume for a backend that is waiting or silent: the mean of those among the
 * service's `count` backends that have a value, or 1 if none has. NULL entries are passed over.
 */
double load_neutral(const struct load_status *const *statuses, size_t count);

/* Returns NULL if the options are usable, or else a static sentence on what is wrong. */
const char *load_options_check(const struct load_options *options);

/*
 * At most max_sockets polls run at once, and the rest wait their turn; 0 means a quarter of the
 * soft RLIMIT_NOFILE, so raise that first. Returns NULL on failure. Free the probes before this.
 */
struct load *load_new(struct event_base *base, unsigned int max_sockets);
void load_free(struct load *load);

/*
 * Starts to follow the agent at an AF_INET or AF_INET6 address, whose port is ignored. A shared
 * agent may have a value at once. Returns NULL with errno EINVAL or ENOMEM.
 */
struct load_probe *load_probe_new(struct load *load, const struct sockaddr *address,
				  const struct load_options *options, load_change_fn *on_change,
				  void *arg);
void load_probe_free(struct load_probe *probe);

/* Replaces the options and keeps the value; equal ones change nothing. 0, -EINVAL or -ENOMEM. */
int load_probe_configure(struct load_probe *probe, const struct load_options *options);

/* Sets the value that an earlier process had found, as a stale one. Does not call back. */
void load_probe_seed(struct load_probe *probe, double free_cores);

/* Stays valid and current until the probe is configured or freed. */
const struct load_status *load_probe_status(const struct load_probe *probe);

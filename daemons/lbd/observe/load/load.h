/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The free cores of backends, read from their SNMP agents (v2c and v3).
 *
 * A probe polls one agent. Backends with the same address and options share a probe. Polls are
 * spread over the interval and never block, so a silent agent delays nothing.
 *
 * Everything runs on the thread of the event base; net-snmp has no locks, so no other thread may
 * use it. Nothing here logs. Addresses and options are copied. Callbacks come from the event loop,
 * never from within a call to this module, and must not put a probe.
 */
#pragma once

#include "common/net/address.h"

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

/* A user selects v3, whose passphrases set the level. Zero or empty stands for the default. */
struct load_options {
	enum load_measure measure;
	uint16_t port;			  /* in host order; default: 161 */
	uint64_t interval_ns;		  /* default: 5 s */
	uint64_t stale_ns;		  /* how long a value stays stale; default: 6 intervals */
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
	LOAD_SILENT, /* it has given none for `stale_ns`: neutral */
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

/* Refuses options that are of no use, and fills in the defaults. Probes need that done. */
int load_options_finish(struct load_options *options, struct error *error);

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

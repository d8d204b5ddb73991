/* SPDX-License-Identifier: BSD-2-Clause */
/* One exchange with a backend, and the methods that can make it. A check has one or more. */
#pragma once

#include "config/check_keys.h"
#include "observe/check/verdict.h"
#include "common/net/address.h"

#include <event2/event.h>
#include <event2/event_struct.h>

struct spawner;

struct check_attempt {
	const struct health_options *options;
	SSL_CTX *tls;
	struct spawner *spawner;
	struct endpoint peer;
	struct address source; /* of this host, or all zero */
	uint32_t direct_tag;   /* if not 0, the datapath sends it to the service's address */
	bool connect_only;

	/* Its callback ends the attempt. A method that has a verdict may set it anew. */
	struct event deadline;
	struct check_verdict verdict;
	bool connected;
	void *state; /* the method's */
};

struct check_method {
	/* Returns a negative errno if it cannot begin. */
	int (*start)(struct check_attempt *attempt);
	/* Gives the verdict when the time is up. */
	void (*expire)(struct check_attempt *attempt);
	/* Frees `state`, which is not NULL. */
	void (*stop)(void *state);
	const char *action; /* for the error of a start */
};

extern const struct check_method check_by_stream, check_by_datagram, check_by_program;

/* Ends the attempt from the deadline's callback, where no method is at work on it. */
void check_attempt_finish(struct check_attempt *attempt);

/* Returns a socket that is connected or connecting by the attempt's way, or a negative errno. */
int check_attempt_connect(const struct check_attempt *attempt, int type);

unsigned long long check_attempt_timeout_ms(const struct check_attempt *attempt);

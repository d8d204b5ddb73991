/* SPDX-License-Identifier: BSD-2-Clause */
/* TCP throughput by iperf3, from one side alone or from both at once. */
#pragma once

#include "measure/target.h"

/* Where one side sends. */
struct flow {
	const struct target *sender;
	const struct target *receiver; /* the sender, this host, or NULL for a lasting server */
	const char *address;
	unsigned int port;
	double rate; /* the result */
};

/*
 * With 0 seconds it sends only enough to show that the way is open. The host's flow `beside`,
 * unless NULL, runs meanwhile. A guest takes an unknown time to start sending, so the host starts
 * first and stops last, and only what it sent while the guest did counts.
 */
int iperf_send(struct flow *flow, struct flow *beside, unsigned int seconds, struct error *error);

/* The rate received in all, from a client's JSON; that of the last `seconds`, from its text. */
int iperf_parse_total(const char *json, double *bps, struct error *error);
int iperf_parse_tail(const char *text, unsigned int seconds, double *bps, struct error *error);

/* SPDX-License-Identifier: BSD-2-Clause */
/* TCP throughput by iperf3, from one side alone or from both at once. */
#pragma once

#include "measure/target.h"

/* Where one side sends. */
struct flow {
	const struct target *sender;
	const struct target
		*receiver; /* the sender, this host, or NULL for a server that runs already */
	const char *address;
	unsigned int port;
};

/* With 0 seconds it sends only enough to show that the way is open. */
int iperf_send(const struct flow *flow, unsigned int seconds, double *bps, struct error *error);

/*
 * A guest takes an unknown time to start sending, so the host starts first and stops last, and
 * only what it sent while the guest did counts.
 */
int iperf_send_together(const struct flow *host, const struct flow *guest, unsigned int seconds,
			double *host_bps, double *guest_bps, struct error *error);

/* The rate received overall, from a client's JSON; that sent in the last `seconds`, from its text.
 */
int iperf_parse_total(const char *json, double *bps, struct error *error);
int iperf_parse_tail(const char *text, unsigned int seconds, double *bps, struct error *error);

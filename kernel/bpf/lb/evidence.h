/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What the datapath itself sees of a backend's health. Include maps.h or lbd's tables.h first.
 *
 * A refused or unanswered SYN, or an ICMP error, is a strike, and any answer clears all strikes.
 * With enough, new flows shun the backend for a time that grows with their number. Then one flow
 * tries it. If that brings no strike for a while, the backend is back, so a server that never
 * answers, as syslog's does not, recovers too.
 */
#pragma once

#include "bpf/lb/places.h"

#define LB_STRIKES_TCP 3      /* one client may be refused where others are not */
#define LB_STRIKES_UDP 1      /* hosts send few ICMP errors */
#define LB_STRIKES_TO_LEAVE 3 /* for a UDP flow that has had no error of its own */
#define LB_STRIKES_MAX 16
#define LB_SHUN_SECONDS_MAX 8
#define LB_PROBATION LB_SECONDS(2) /* outlasts the wait for a second SYN */
#define LB_ON_PROBATION 1ULL	   /* a bit of shunned_until */

/* Positive if it is suspect. */
LB_INLINE int lb_suspicion(const struct lb_backend *backend)
{
	return LB_READ(backend->strikes) + 1 -
	       (backend->protocol == IPPROTO_TCP ? LB_STRIKES_TCP : LB_STRIKES_UDP);
}

LB_INLINE bool lb_is_shunned(const struct lb_backend *backend, __u64 now)
{
	return lb_suspicion(backend) > 0 && LB_READ(backend->shunned_until) > now;
}

/* Strikes that race may count as one. */
LB_INLINE void lb_strike(struct lb_backend *backend, __u64 now)
{
	if (backend->strikes < LB_STRIKES_MAX)
		backend->strikes++;

	int suspicion = lb_suspicion(backend);
	__u64 seconds = suspicion < LB_SHUN_SECONDS_MAX ? suspicion : LB_SHUN_SECONDS_MAX;

	if (suspicion > 0)
		backend->shunned_until = (now + seconds * LB_SECONDS(1)) & ~LB_ON_PROBATION;
}

LB_INLINE void lb_acquit(struct lb_backend *backend)
{
	if (backend->strikes)
		backend->strikes = 0;
}

/* Whether a new flow may go there, be it as the one that tries. */
LB_INLINE bool lb_may_try(struct lb_backend *backend, __u64 now)
{
	if (lb_suspicion(backend) <= 0)
		return true;

	__u64 until = LB_READ(backend->shunned_until);

	if (until > now)
		return false;
	if (!(until & LB_ON_PROBATION))
		return LB_SWAP(backend->shunned_until, until,
			       (now + LB_PROBATION) | LB_ON_PROBATION);
	lb_acquit(backend);
	return true;
}

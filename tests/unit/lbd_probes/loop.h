/* SPDX-License-Identifier: BSD-2-Clause */
/* An event loop and loopback sockets for the tests of the probes. */
#pragma once

#include <check.h>
#include <event2/event.h>

#include "observe/probe_scheduler.h"

extern struct event_base *base;

void loop_setup(void);
void loop_teardown(void);

/* Check's own time limit is the deadline. */
#define RUN_UNTIL(condition) \
	while (!(condition)) \
	event_base_loop(base, EVLOOP_ONCE)

/* The loopback address with this number, from 127.1.0.0 on. */
struct endpoint loop_address(unsigned int number, uint16_t port);

/* Binds a non-blocking socket, and fills in the port if it was 0. */
int loop_bind(struct endpoint *address, int type);

/* Sets the soft limit on descriptors. */
void loop_limit_descriptors(unsigned int count);

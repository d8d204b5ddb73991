/* SPDX-License-Identifier: BSD-2-Clause */
/* A v2c agent in the test's event loop, for what real ones do not do on request. */
#pragma once

#include "loop.h"

struct fake_agent {
	unsigned int cores;
	unsigned int busy_percent;
	bool only_processors; /* as on Windows */
	bool mute;
	bool noisy; /* sends each answer's first half, and an answer to another request, before it
		     */
	unsigned int requests;
	struct endpoint address;
	struct event *event;
};

/* Listens on loop_address(number, any port). */
void fake_agent_start(struct fake_agent *agent, unsigned int number);
void fake_agent_stop(struct fake_agent *agent);

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The exchanges that make up one check, all of which must pass. Under direct return a backend must
 * also have the service's address, which the datapath can show by TCP alone. Pure.
 */
#pragma once

#include "config/check_keys.h"

#define CHECK_LEGS_MAX 3

enum check_leg_kind {
	LEG_STREAM,
	LEG_DATAGRAM,
	LEG_PROGRAM,
	LEG_CONNECT,
	LEG_KNOCK,	 /* a refusal passes too: it shows that the address is there */
	LEG_TRIAL_KNOCK, /* with no answer the next leg could show nothing, so the check passes */
};

struct check_leg {
	enum check_leg_kind kind;
	uint16_t port;
	bool direct; /* to the service's address */
};

struct check_plan {
	size_t count;
	struct check_leg legs[CHECK_LEGS_MAX];
};

struct check_plan check_plan(const struct health_options *options, uint16_t backend_port,
			     bool direct);

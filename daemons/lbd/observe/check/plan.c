// SPDX-License-Identifier: BSD-2-Clause
#include "observe/check/plan.h"

static void add(struct check_plan *plan, enum check_leg_kind kind, uint16_t port, bool direct)
{
	plan->legs[plan->count++] = (struct check_leg){ kind, port, direct };
}

static bool has_stream(const struct health_options *options)
{
	if (options->kind == HEALTH_DNS)
		return options->subject.tcp;
	return options->kind != HEALTH_UDP && options->kind != HEALTH_EXEC &&
	       options->kind != HEALTH_ADDRESS;
}

struct check_plan check_plan(const struct health_options *options, uint16_t backend_port,
			     bool direct)
{
	uint16_t port = options->port ?: backend_port;
	bool tcp = options->subject.tcp, stream = has_stream(options);
	bool stream_is_direct = direct && stream && port == backend_port;
	struct check_plan plan = {};

	if (direct && tcp && !stream_is_direct)
		add(&plan, LEG_CONNECT, backend_port, true);
	else if (direct && stream && !stream_is_direct)
		add(&plan, LEG_KNOCK, port, true);
	if (options->kind == HEALTH_UDP || (options->kind == HEALTH_DNS && options->subject.udp))
		add(&plan, LEG_DATAGRAM, port, false);
	if (options->kind == HEALTH_EXEC)
		add(&plan, LEG_PROGRAM, port, false);
	if (stream)
		add(&plan, LEG_STREAM, port, stream_is_direct);

	bool knocks = direct && !tcp && !stream;

	if (knocks || !plan.count)
		add(&plan, LEG_TRIAL_KNOCK, port, false);
	if (knocks)
		add(&plan, LEG_KNOCK, port, true);
	return plan;
}

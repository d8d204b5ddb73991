// SPDX-License-Identifier: BSD-2-Clause
#include "common/net/coexist.h"

void coexist_review(const char *interface, uint32_t traits, coexist_say_fn *say, void *context)
{
	if (traits & COEXIST_XDP)
		say(context, LOG_LEVEL_WARNING, interface,
		    "what lbd forwards at XDP escapes tcshape's limits, both ways: set hook = tc");
	if (traits & COEXIST_DSR)
		say(context, LOG_LEVEL_WARNING, interface,
		    "with lbd's forward = dsr, tcshape never sees the replies, and limits only the requests: set forward = nat, or limit on the router");
}

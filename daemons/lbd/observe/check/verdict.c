// SPDX-License-Identifier: BSD-2-Clause
#include "observe/check/verdict.h"

#include "common/config/units.h"

#include <stdarg.h>

void check_decide(struct check_verdict *verdict, enum check_outcome outcome, const char *format,
		  ...)
{
	va_list args;

	if (verdict->outcome)
		return;
	verdict->outcome = outcome;
	verdict->at_ns = units_now_ns();
	va_start(args, format);
	vsnprintf(verdict->reason, sizeof(verdict->reason), format, args);
	va_end(args);
}

void check_pass(struct check_verdict *verdict)
{
	check_decide(verdict, CHECK_PASSED, "%s", "");
}

void check_decide_errno(struct check_verdict *verdict, const char *action, int error)
{
	if (verdict->outcome)
		return;
	verdict->error = error;
	/* These tell of a shortage on this host, not of the backend or the way to it. */
	if (error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS ||
	    error == EAGAIN || error == EADDRINUSE || error == EADDRNOTAVAIL)
		check_decide(verdict, CHECK_SKIPPED, "not checked: %s", strerror(error));
	else if (error == EHOSTUNREACH || error == ENETUNREACH || error == EHOSTDOWN ||
		 error == ETIMEDOUT)
		check_decide(verdict, CHECK_UNANSWERED, "%s: %s", action, strerror(error));
	else
		check_decide(verdict, CHECK_FAILED, "%s: %s", action, strerror(error));
}

void check_reopen(struct check_verdict *verdict)
{
	if (verdict->outcome == CHECK_PASSED)
		verdict->outcome = CHECK_UNDECIDED;
}

// SPDX-License-Identifier: BSD-2-Clause
#include "common/error.h"

#include <stdarg.h>

void error_compose(struct error *error, const char *cause, const char *format, ...)
{
	struct error composed; /* the arguments may point into *error */
	va_list args;

	va_start(args, format);
	size_t used = vsnprintf(composed.text, sizeof(composed.text), format, args);

	va_end(args);
	if (cause && used < sizeof(composed.text) &&
	    snprintf(composed.text + used, sizeof(composed.text) - used, ": %s", cause) < 0)
		composed.text[used] = '\0';
	*error = composed;
}

void *error_calloc(size_t bytes, struct error *error)
{
	return calloc(1, bytes) ?: error_null(error, "out of memory");
}

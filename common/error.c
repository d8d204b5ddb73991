// SPDX-License-Identifier: BSD-2-Clause
#include "common/error.h"

#include <stdarg.h>
#include <string.h>

static void error_compose(struct error *error, const char *cause, const char *format, va_list args)
{
	struct error composed; /* the arguments may point into *error */

	vsnprintf(composed.text, sizeof(composed.text), format, args);
	if (cause) {
		size_t used = strlen(composed.text);

		if (snprintf(composed.text + used, sizeof(composed.text) - used, ": %s", cause) < 0)
			composed.text[used] = '\0';
	}
	*error = composed;
}

void error_format(struct error *error, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	error_compose(error, NULL, format, args);
	va_end(args);
}

void error_format_errno(struct error *error, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	error_compose(error, strerror(abs(code)), format, args);
	va_end(args);
}

void error_format_prefix(struct error *error, const char *format, ...)
{
	struct error cause = *error;
	va_list args;

	va_start(args, format);
	error_compose(error, cause.text, format, args);
	va_end(args);
}

void *error_calloc(size_t bytes, struct error *error)
{
	void *memory = calloc(1, bytes);

	if (!memory)
		error_format(error, "out of memory");
	return memory;
}

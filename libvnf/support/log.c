// SPDX-License-Identifier: BSD-2-Clause
#include "support/log.h"

#include "support/text.h"

#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

bool log_debug_enabled(void)
{
	return getenv("VNFKIT_DEBUG");
}

/* The variable is inherited, so it counts only if it describes our own stderr. */
static bool stderr_is_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat status;
	char ours[48];

	if (!stream || fstat(STDERR_FILENO, &status) < 0)
		return false;
	snprintf(ours, sizeof(ours), "%llu:%llu", (unsigned long long)status.st_dev,
		 (unsigned long long)status.st_ino);
	return strcmp(stream, ours) == 0;
}

void log_message(enum log_level level, const char *format, ...)
{
	static const char *const labels[] = {
		[LOG_LEVEL_ERROR] = "error: ",
		[LOG_LEVEL_WARNING] = "warning: ",
		[LOG_LEVEL_INFO] = "",
		[LOG_LEVEL_DEBUG] = "debug: ",
	};
	int saved_errno = errno;
	char text[2048];
	va_list args;

	if (level == LOG_LEVEL_DEBUG && !log_debug_enabled())
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	text_make_printable(text);
	if (stderr_is_journal())
		fprintf(stderr, "<%d>%s\n", level, text);
	else
		fprintf(stderr, "%s: %s%s\n", program_invocation_short_name, labels[level], text);
	errno = saved_errno;
}

int log_failure(const struct error *error)
{
	log_error("%s", error->text);
	return EXIT_FAILURE;
}

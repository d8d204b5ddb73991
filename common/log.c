// SPDX-License-Identifier: BSD-2-Clause
#include "common/log.h"

#include "common/report/line_writer.h"
#include "common/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

static struct line_writer writer = { LINE_WRITER_INITIALIZER(STDERR_FILENO) };
static uint64_t lost_and_told;

void log_never_stall(void)
{
	line_writer_never_stall(&writer);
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

static void put_line(enum log_level level, const char *text)
{
	static const char *const labels[] = {
		[LOG_LEVEL_ERROR] = "error: ",
		[LOG_LEVEL_WARNING] = "warning: ",
		[LOG_LEVEL_INFO] = "",
	};
	char line[LINE_WRITER_LINE_MAX_BYTES];
	int bytes = stderr_is_journal()
			    ? snprintf(line, sizeof(line), "<%d>%s\n", level, text)
			    : snprintf(line, sizeof(line), "%.255s: %s%s\n",
				       program_invocation_short_name, labels[level], text);

	line_writer_add(&writer, line, bytes);
	line_writer_flush(&writer);
}

static void tell_of_losses(void)
{
	uint64_t lost = writer.lost_lines;
	char text[128];

	if (line_writer_flush(&writer) < 0)
		return;

	uint64_t told = __atomic_exchange_n(&lost_and_told, lost, __ATOMIC_RELAXED);

	if (lost <= told)
		return;
	snprintf(text, sizeof(text),
		 "%" PRIu64 " messages were lost while the log could not be written", lost - told);
	put_line(LOG_LEVEL_WARNING, text);
}

void log_message(enum log_level level, const char *format, ...)
{
	int saved_errno = errno;
	char text[2048];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	text_make_printable(text);
	tell_of_losses();
	put_line(level, text);
	errno = saved_errno;
}

void log_fault(struct error *last, const struct error *now)
{
	const char *text = now ? now->text : "";

	if (strcmp(last->text, text) == 0)
		return;
	if (*text)
		log_error("%s", text);
	else
		log_info("all is in order again");
	error_format(last, "%s", text);
}

int log_failure(const struct error *error)
{
	log_error("%s", error->text);
	return EXIT_FAILURE;
}

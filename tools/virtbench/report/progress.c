// SPDX-License-Identifier: BSD-2-Clause
#include "report/output.h"

#include "common/log.h"
#include "common/config/units.h"

#include <math.h>
#include <sys/ioctl.h>

double progress_left_s(const struct progress *progress, uint64_t now_ns)
{
	double spent_s = (double)(now_ns - progress->start_ns) / NS_PER_S;
	double pace = progress->done_s > 0 ? spent_s / progress->done_s : 1;

	return (progress->planned_s - progress->done_s) * pace;
}

void progress_step(struct progress *progress, double step_s, unsigned int round,
		   unsigned int rounds, const char *title)
{
	long left_s = lround(progress_left_s(progress, units_now_ns()));
	struct winsize size = { 0 };
	char line[256];

	snprintf(line, sizeof(line), "%3.0f%%, %ld:%02ld left, round %u of %u: %s",
		 100 * progress->done_s / progress->planned_s, left_s / 60, left_s % 60, round + 1,
		 rounds, title);
	/* Only a terminal has a size. A line that wrapped could not be rewritten. */
	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0)
		fprintf(stderr, "\r\033[K%.*s", (size.ws_col ?: 80) - 1, line);
	else
		log_info("%s", line);
	progress->done_s += step_s;
}

void progress_end(void)
{
	if (isatty(STDERR_FILENO))
		fputs("\r\033[K", stderr);
}

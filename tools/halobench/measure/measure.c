// SPDX-License-Identifier: BSD-2-Clause
#include "measure/measure.h"

#include <stdarg.h>
#include <time.h>

#include "common/config/units.h"

/* A short pass is repeated for about this many operations, to dwarf the cost of the clock. */
#define MIN_OPERATIONS 4096

static int compare_doubles(const void *a, const void *b)
{
	double left = *(const double *)a, right = *(const double *)b;

	return (left > right) - (left < right);
}

uint64_t measure_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* Returns whether every answer was right. */
static bool sample(struct contender *contender, unsigned int round)
{
	size_t wrong = contender->pass(contender->context), done = 0;
	uint64_t start_ns = measure_now_ns();

	for (; done < MIN_OPERATIONS; done += contender->operations)
		wrong += contender->pass(contender->context);
	contender->samples_ns[round] = (double)(measure_now_ns() - start_ns) / done;
	return !wrong;
}

int measure(struct contender *contenders, size_t count, unsigned int rounds, struct error *error)
{
	for (unsigned int round = 0; round < rounds; round++)
		for (size_t i = 0; i < count; i++)
			if (!sample(&contenders[i], round))
				return error_set(error, EPROTO, "%s gave a wrong answer",
						 contenders[i].name);
	for (size_t i = 0; i < count; i++) {
		double *samples = contenders[i].samples_ns;

		qsort(samples, rounds, sizeof(*samples), compare_doubles);
		contenders[i].ns = (samples[(rounds - 1) / 2] + samples[rounds / 2]) / 2;
	}
	return 0;
}

void measure_progress(const char *format, ...)
{
	va_list arguments;

	if (!isatty(STDERR_FILENO))
		return;
	fputs("\r\033[K", stderr);
	va_start(arguments, format);
	if (format)
		vfprintf(stderr, format, arguments);
	va_end(arguments);
}

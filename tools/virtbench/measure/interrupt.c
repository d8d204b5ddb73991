// SPDX-License-Identifier: BSD-2-Clause
#include "measure/interrupt.h"

#include "common/config/units.h"

#include <signal.h>
#include <time.h>

/* A signal that comes just before a sleep does not end it, so no sleep is long. */
#define NAP_NS (200 * NS_PER_MS)

static volatile sig_atomic_t caught;

static void note_signal(int number)
{
	caught = number;
}

void interrupt_catch(void)
{
	static const int endings[] = { SIGINT,	SIGTERM, SIGHUP,  SIGQUIT,
				       SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU };
	struct sigaction action = { .sa_handler = note_signal, .sa_flags = SA_RESTART };
	struct sigaction hangup;

	sigaction(SIGHUP, NULL, &hangup);
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		/* nohup(1) asks for a run that outlives its terminal. */
		if (endings[i] != SIGHUP || hangup.sa_handler != SIG_IGN)
			sigaction(endings[i], &action, NULL);
	}
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

int interrupt_check(struct error *error)
{
	return caught ? error_set(error, EINTR, "interrupted by SIG%s", sigabbrev_np(caught)) : 0;
}

int interrupt_sleep(uint64_t ns, struct error *error)
{
	uint64_t end_ns = units_now_ns() + ns;

	for (uint64_t now_ns; !caught && (now_ns = units_now_ns()) < end_ns;)
		nanosleep(&(struct timespec){ .tv_nsec = MIN(end_ns - now_ns, NAP_NS) }, NULL);
	return interrupt_check(error);
}

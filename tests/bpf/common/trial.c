// SPDX-License-Identifier: BSD-2-Clause
#include "trial.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "check_main.h"
#include "generate.h"

#define DEFAULT_PACKETS 30000
#define ROUND_PACKETS 250
#define CASES_MAX 32
/* The models have no clock, and the programs' shortest memory is of two seconds. */
#define ROUND_MAX_S 1.5

static struct {
	uint64_t seed, packets;
	double round_start_s;
	bool stalled;
	struct frame sent;
	struct {
		const char *name;
		uint64_t count;
	} cases[CASES_MAX];
} now;

static double clock_s(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static uint64_t setting(const char *name, uint64_t fallback)
{
	const char *text = getenv(name);
	char *end = NULL;
	uint64_t value = text ? strtoull(text, &end, 10) : fallback;

	ck_assert_msg(value && !(end && *end), "%s must be a number above 0", name);
	return value;
}

static uint64_t *count_of(const char *name)
{
	size_t i = 0;

	while (now.cases[i].name && strcmp(now.cases[i].name, name) != 0)
		i++;
	if (i == CASES_MAX - 1)
		ck_abort_msg("too many cases");
	now.cases[i].name = name;
	return &now.cases[i].count;
}

void trial_meet(const char *name)
{
	++*count_of(name);
}

void trial_send(const struct frame *frame)
{
	now.sent = *frame;
	now.packets++;
}

static void dump(const char *title, const struct frame *frame)
{
	fprintf(stderr, "%s, %" PRIu32 " bytes:", title, frame->bytes);
	for (size_t i = 0; i < frame->bytes; i++)
		fprintf(stderr, "%s%02x", i % 32 ? i % 2 ? "" : " " : "\n  ", frame->data[i]);
	fputc('\n', stderr);
}

/* A round in which the machine stood still proves nothing, and is given up. */
static bool is_excused(void)
{
	now.stalled = clock_s() - now.round_start_s > ROUND_MAX_S;
	return now.stalled;
}

void trial_expect(const char *what, int64_t got, int64_t expected)
{
	if (got == expected || is_excused())
		return;
	dump("sent", &now.sent);
	ck_abort_msg("seed %" PRIu64 ", packet %" PRIu64 ": %s is %" PRId64 ", not %" PRId64,
		     now.seed, now.packets, what, got, expected);
}

void trial_expect_frame(const struct frame *got, const struct frame *expected)
{
	if ((got->bytes == expected->bytes && memcmp(got->data, expected->data, got->bytes) == 0) ||
	    is_excused())
		return;
	dump("got", got);
	dump("expected", expected);
	trial_expect("the frame's length", got->bytes, expected->bytes);
	for (size_t i = 0; i < got->bytes; i++) {
		char what[32];

		snprintf(what, sizeof(what), "byte %zu", i);
		trial_expect(what, got->data[i], expected->data[i]);
	}
}

static bool is_sound(const struct frame *frame)
{
	struct view view;

	return dissect_frame(frame, &view) == READ_WELL && dissect_is_sound(frame, &view);
}

void trial_expect_sound(const struct frame *got)
{
	if (!is_sound(&now.sent))
		return;
	trial_expect("the checksums' being right", is_sound(got), true);
	trial_meet("checksums verified");
}

static void run_round(const struct trial *trial)
{
	trial->begin_round();
	now.round_start_s = clock_s();
	now.stalled = false;
	for (int i = 0; i < ROUND_PACKETS && !now.stalled; i++)
		trial->try_packet();
	if (trial->end_round && !now.stalled)
		trial->end_round();
}

void trial_run(const struct trial *trial)
{
	uint64_t packets = setting("VNFKIT_MODEL_PACKETS", DEFAULT_PACKETS), stalls = 0;

	memset(&now, 0, sizeof(now));
	now.seed = setting("VNFKIT_MODEL_SEED", 1);
	generate_seed(now.seed);
	while (now.packets < packets) {
		run_round(trial);
		stalls += now.stalled;
		if (stalls > 10)
			ck_abort_msg("too many rounds were slow and differed from the model");
	}
	printf("%s: %" PRIu64 " packets", trial->name, now.packets);
	for (size_t i = 0; now.cases[i].name; i++)
		printf(", %s %" PRIu64, now.cases[i].name, now.cases[i].count);
	printf("; %" PRIu64 " rounds given up\n", stalls);
	fflush(stdout);
	for (const char *const *name = trial->cases; *name; name++)
		ck_assert_msg(*count_of(*name), "%s never met the case '%s'", trial->name, *name);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sets a program against its model, in short rounds that each begin from no state.
 * VNFKIT_MODEL_PACKETS is the length of each trial, and VNFKIT_MODEL_SEED its seed.
 */
#pragma once

#include "dissect.h"

struct trial {
	const char *name;
	void (*begin_round)(void);
	void (*try_packet)(void);
	void (*end_round)(void);  /* or NULL */
	const char *const *cases; /* up to a NULL: what the trial must have met, or it fails */
};

void trial_run(const struct trial *trial);

/* Names the packet in hand, for the report of a difference. */
void trial_send(const struct frame *frame);
/* Counts a case. Takes a literal. */
void trial_meet(const char *name);

/* These fail the test at a difference. */
void trial_expect(const char *what, int64_t got, int64_t expected);
void trial_expect_frame(const struct frame *got, const struct frame *expected);
/* That the frame has right checksums, if the packet in hand had. */
void trial_expect_sound(const struct frame *got);

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Which class tcshape gives a packet, whether it is let in, and what it is charged, in plain C with
 * lists. It has no clock: each class is as full as the caller says.
 */
#pragma once

#include "dissect.h"

#define MODEL_CLASSES 8
#define MODEL_UNLISTED 1

/* What a class still admits. */
enum model_room {
	MODEL_ANYTHING,
	MODEL_ESSENTIAL,
	MODEL_NOTHING,
};

struct model_match {
	const char *address; /* or NULL for a mark */
	uint32_t bits_or_mark;
	uint32_t class_id;
};

struct model {
	const struct model_match *matches;
	size_t match_count;
	uint32_t mark_mask;
	bool egress;
	const uint64_t *byte_ns; /* by class; 0 for no limit */
	enum model_room room[MODEL_CLASSES];

	struct model_datagram {
		struct view seen;
		size_t bytes;
		bool admitted, has_first;
	} datagrams[256];
	size_t datagram_count;
};

struct model_outcome {
	bool limited, dropped;
	bool in_class[MODEL_CLASSES]; /* which count it, as let through or as dropped */
};

struct model_outcome model_run(struct model *model, const struct frame *frame, uint32_t mark);

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How the models change a packet. They sum all that a checksum covers, before and after, and give
 * it the value that leaves it as right, or as wrong, as it was.
 */
#pragma once

#include "dissect.h"

struct checksums {
	uint16_t ip, transport;
};

struct checksums translate_begin(const struct frame *frame, const struct view *view);
/* Writes the addresses and ports of `to` into the frame and its view. */
void translate_ends(struct frame *frame, struct view *view, const struct vnf_flow_key *to);
void translate_finish(struct frame *frame, const struct view *view, struct checksums before);

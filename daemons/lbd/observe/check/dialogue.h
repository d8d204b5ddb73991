/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a check says to a backend, and what it makes of the answer: its steps, HTTP or DNS. It has
 * no socket. The verdict does not depend on the pieces in which a stream arrives.
 */
#pragma once

#include "config/check_keys.h"
#include "observe/check/verdict.h"
#include "common/net/address.h"

#define DIALOGUE_HEAD_MAX_BYTES 16384
#define DIALOGUE_ANSWER_MAX_BYTES 65536

struct dialogue;

struct dialogue_setup {
	const struct health_options *options;
	struct endpoint peer;
	bool datagrams;
	uint16_t dns_id;
	struct check_verdict *verdict;
	/* If it cannot send, it gives the verdict. */
	void (*send)(void *arg, const void *bytes, size_t length);
	void *arg;
};

/* Sends what comes first, and passes a check that expects nothing. Returns NULL without memory. */
struct dialogue *dialogue_begin(const struct dialogue_setup *setup);
void dialogue_free(struct dialogue *dialogue);

/* A piece of the stream, or one datagram. */
void dialogue_take(struct dialogue *dialogue, const void *bytes, size_t length);

/* Each gives the verdict, if there is none: the stream has ended, by an errno or 0; time is up. */
void dialogue_closed(struct dialogue *dialogue, int error);
void dialogue_expired(struct dialogue *dialogue);

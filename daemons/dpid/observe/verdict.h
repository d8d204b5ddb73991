/* SPDX-License-Identifier: BSD-2-Clause */
/* What is known of a flow's application. */
#pragma once

#include "observe/client_hello.h"

#define INSPECT_HOST_BYTES 256
#define INSPECT_JA3_BYTES JA3_BYTES

/* Ids are nDPI's, and after those the ids of applications that only a list of domains names. */
struct protocol {
	uint16_t master, app; /* TLS and Google; 0 is unknown */
};

enum verdict_stage {
	STAGE_UNKNOWN,
	STAGE_PARTIAL, /* the protocol is known, but a host name may yet refine it */
	STAGE_NAMED,   /* only details may follow */
	STAGE_FINAL,
};

/* What rests only on a port, an address, or the look of a name. */
enum verdict_guess {
	GUESS_NONE,
	GUESS_APP, /* protocol.master is sure */
	GUESS_ALL,
};

struct verdict {
	char *host; /* NULL if none; the verdict's owner frees it */
	uint64_t risks;
	struct protocol protocol;
	uint32_t quic_version; /* 0 if none */
	uint16_t category;
	uint16_t tls_version;
	uint8_t confidence;
	uint8_t stage; /* an enum verdict_stage */
	uint8_t guess; /* an enum verdict_guess */
	bool category_guessed;
	bool listed; /* the application comes from the host's name */
	bool has_ja3, has_ja3s;
	uint8_t ja3[INSPECT_JA3_BYTES], ja3s[INSPECT_JA3_BYTES];
	struct ja4 ja4;
};

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * All that dpid knows of nDPI, whose API changes from release to release. An inspector serves one
 * thread, but any thread may ask it for names. Inspectors made from the same files give
 * protocols the same ids.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

/* nDPI reads no more of a flow than this, and learns nothing more of a UDP flow after that. */
#define INSPECT_TCP_PACKETS 32
#define INSPECT_UDP_PACKETS 25
#define INSPECT_HOST_BYTES 80
#define INSPECT_JA3_BYTES 16

struct inspector;
struct inspection; /* the state of one flow, until it has its verdict */

struct protocol {
	uint16_t master, app; /* TLS and Google; 0 is unknown */
};

enum verdict_stage {
	STAGE_UNKNOWN,
	STAGE_PARTIAL, /* the protocol is known, but a host name may yet refine it */
	STAGE_NAMED,   /* only details may follow */
	STAGE_FINAL,
};

struct verdict {
	char *host; /* NULL if none; the verdict's owner frees it */
	uint64_t risks;
	struct protocol protocol;
	uint16_t category;
	uint16_t tls_version;
	uint8_t confidence;
	uint8_t stage; /* an enum verdict_stage */
	bool has_ja3, has_ja3s;
	uint8_t ja3[INSPECT_JA3_BYTES], ja3s[INSPECT_JA3_BYTES];
};

/* Takes the text of nDPI's two files. Either may be NULL. */
struct inspector *inspector_new(const char *protocols, const char *categories, struct error *error);
void inspector_free(struct inspector *inspector);
DEFINE_CLEANUP(struct inspector *, inspector_free)

struct inspection *inspection_new(void);
void inspection_free(struct inspection *inspection);

/* Feeds a packet from its IP header on. Returns whether the verdict changed. */
bool inspect_packet(struct inspector *inspector, struct inspection *inspection, const uint8_t *ip,
		    size_t bytes, uint64_t time_ns, struct verdict *verdict);
/* Makes the verdict final, guessing from ports and addresses if need be. */
void inspect_give_up(struct inspector *inspector, struct inspection *inspection,
		     struct verdict *verdict);

struct inspect_text {
	char text[128];
};

/* Gives NULL past the last id, and "" for an id that is not in use. */
typedef const char *inspector_name_fn(const struct inspector *inspector, unsigned int id);
inspector_name_fn inspector_protocol_name, inspector_category_name;
struct inspect_text inspector_full_name(const struct inspector *inspector,
					struct protocol protocol); /* "TLS.Google" */
const char *inspect_confidence_name(uint8_t confidence);
const char *inspect_risk_name(unsigned int bit);
struct inspect_text inspect_tls_version_name(uint16_t version);

unsigned int inspect_category_limit(void);
unsigned int inspect_custom_protocol_limit(void);

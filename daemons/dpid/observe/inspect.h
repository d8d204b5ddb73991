/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Gives a flow its verdict: from nDPI, from dpid's own reading of a ClientHello, and from the list
 * of domains. An inspector serves one thread, but any thread may ask it for names. Inspectors made
 * from the same files give protocols the same ids.
 */
#pragma once

#include "common/error.h"
#include "observe/quic.h"
#include "observe/verdict.h"

/* nDPI reads no more of a flow than this, and learns nothing more of a UDP flow after that. */
#define INSPECT_TCP_PACKETS 32
#define INSPECT_UDP_PACKETS 25

struct domains;
struct inspector;
struct inspection; /* the state of one flow, until it has its verdict */

/* Takes the text of nDPI's two files. Either may be NULL. */
struct inspector *inspector_new(const char *protocols, const char *categories, struct error *error);
void inspector_free(struct inspector *inspector);
DEFINE_CLEANUP(struct inspector *, inspector_free)

/* The list must last until it is replaced. With none, only nDPI names applications. */
void inspector_use_domains(struct inspector *inspector, const struct domains *domains);

struct inspection *inspection_new(void);
void inspection_free(struct inspection *inspection);

/* Feeds a packet from its IP header on. Returns whether the verdict changed. */
bool inspect_packet(struct inspector *inspector, struct inspection *inspection, const uint8_t *ip,
		    size_t bytes, uint64_t time_ns, struct verdict *verdict);
/* Makes the verdict final, guessing from ports and addresses if need be. */
void inspect_give_up(struct inspector *inspector, struct inspection *inspection,
		     struct verdict *verdict);
/* A patient one goes past its limit of packets, while a hello or a request is unfinished. */
void inspection_set_patient(struct inspection *inspection, bool patient);
/* Whether several QUIC connections began before the verdict. Takes NULL. */
bool inspection_has_other_quic(const struct inspection *inspection);

enum later_quic {
	LATER_QUIC_NONE,  /* the inspection holds nothing */
	LATER_QUIC_OPEN,  /* it holds some Initials, but this packet gives no other name */
	LATER_QUIC_NEW,	  /* these two fill the verdict, whose host the caller frees */
	LATER_QUIC_AGAIN, /* with the same name as last time */
};

/* A guess from the port will not do. */
bool inspect_is_quic(const struct verdict *verdict);
/* Looks for another connection, in a QUIC flow whose final verdict is `first`. */
enum later_quic inspect_later_quic(struct inspector *inspector, struct inspection *inspection,
				   const uint8_t *ip, size_t bytes, const struct verdict *first,
				   struct verdict *verdict);

/* Replaces the verdict by the final one for a DNS message about this name. */
void inspect_dns_name(struct inspector *inspector, const char *name, struct verdict *verdict);
/* Applies the present list of domains to an older verdict. Returns whether that changed. */
bool inspect_rename(struct inspector *inspector, struct verdict *verdict);

struct inspect_text {
	char text[128];
};

/* Gives NULL past the last id, and "" for an id that is not in use. */
typedef const char *inspector_name_fn(const struct inspector *inspector, unsigned int id);
inspector_name_fn inspector_protocol_name, inspector_category_name;
/* Ignores letter case. Returns -1 if there is none. */
int inspector_protocol_id(const struct inspector *inspector, const char *name);
/* Whether nDPI has the protocol, and not just a list of domains. */
bool inspector_dissects(const struct inspector *inspector, unsigned int id);
/*
 * Returns the id of an application that only a list of domains names, or a negative errno. Every
 * inspector knows it from then on, so a flow keeps a valid id over any reload. One thread at a
 * time.
 */
int inspector_add_protocol(const struct inspector *inspector, const char *name,
			   struct error *error);

struct inspect_text inspector_full_name(const struct inspector *inspector,
					struct protocol protocol); /* "TLS.Google" */
const char *inspect_confidence_name(uint8_t confidence);
const char *inspect_risk_name(unsigned int bit);
struct inspect_text inspect_tls_version_name(uint16_t version);

unsigned int inspect_category_limit(void);
unsigned int inspect_custom_protocol_limit(void);

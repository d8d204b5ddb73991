/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * All that dpid knows of nDPI, whose API changes from release to release. An adapter serves one
 * thread, but any thread may ask it for names.
 */
#pragma once

#include "common/error.h"
#include "observe/verdict.h"

/* nDPI keeps one byte less of a name. */
#define ADAPTER_HOST_BYTES 80

struct adapter;
struct adapter_flow;

/* Why nDPI chose the application. */
enum evidence {
	EVIDENCE_CONTENT,     /* a dissector, or the host's name */
	EVIDENCE_USER,	      /* a port or an address in the user's file of protocols */
	EVIDENCE_HINT,	      /* the server's address or certificate, under a sure protocol */
	EVIDENCE_PARTIAL,     /* nDPI itself doubts it, under a sure protocol */
	EVIDENCE_RANDOM_NAME, /* the host's name looks like one of Tor's */
	EVIDENCE_NONE,	      /* it guessed the protocol too */
};

struct finding {
	struct protocol protocol;
	uint16_t category;
	uint8_t confidence;
	uint8_t evidence;
	bool users_category; /* by an address in the user's file of categories */
	bool done;	     /* more packets would add nothing */
};

/* The ids of what carries a host's name. */
extern const struct carriers {
	uint16_t tls, dtls, quic, dns, http;
} carriers;
extern const uint8_t adapter_sure_confidence;

/* Takes the clean text of nDPI's two files. Either may be NULL. */
struct adapter *adapter_new(const char *protocols, const char *categories, struct error *error);
void adapter_free(struct adapter *adapter);

struct adapter_flow *adapter_flow_new(void);
void adapter_flow_free(struct adapter_flow *flow);

/* Takes a packet from its IP header on. */
struct finding adapter_packet(struct adapter *adapter, struct adapter_flow *flow, const uint8_t *ip,
			      size_t bytes, uint64_t time_ns);
struct finding adapter_give_up(struct adapter *adapter, struct adapter_flow *flow);

/* Gives "" if there is none. */
void adapter_read_host(const struct adapter_flow *flow, char host[static INSPECT_HOST_BYTES]);
/* Sets the verdict's risks, and if it is final and of TLS, the version and JA3 that nDPI has. */
void adapter_read_details(const struct adapter_flow *flow, struct protocol found,
			  struct verdict *verdict);

bool adapter_uses_tls(uint16_t id);
/* TLS and HTTP, whose host's name may come after the protocol is known. */
bool adapter_awaits_host(uint16_t id);
/* Those and DNS: the protocols whose host's name says which application it is. */
bool adapter_carries_host(uint16_t id);

/* The application with a pattern that is anywhere in the text, or 0. `category` may be NULL. */
uint16_t adapter_match_host(const struct adapter *adapter, const char *text, size_t length,
			    uint16_t *category);
/* Whether the user's file of protocols gives the host that application. */
bool adapter_user_names(const struct adapter *adapter, const char *host, uint16_t app);
/* From the user's file of categories, or nDPI's like of it; else 0. */
uint16_t adapter_host_category(const struct adapter *adapter, const char *host);
uint16_t adapter_protocol_category(const struct adapter *adapter, struct protocol protocol);

/* Ids run from 0 up to these counts. One that is not in use has the name "". */
unsigned int adapter_protocol_count(const struct adapter *adapter);
unsigned int adapter_category_count(void);
unsigned int adapter_custom_protocol_limit(void);
const char *adapter_protocol_name(const struct adapter *adapter, unsigned int id);
const char *adapter_category_name(const struct adapter *adapter, unsigned int id);
/* Ignores letter case. Returns -1 if there is none. */
int adapter_protocol_id(const struct adapter *adapter, const char *name);

const char *adapter_confidence_name(uint8_t confidence);
const char *adapter_risk_name(unsigned int bit);
void adapter_tls_version_name(uint16_t version, char *text, size_t size);

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * SNMP messages to and from bytes, by net-snmp.
 *
 * The library's sessions are not used: they block in v3 discovery, and they keep keys and clocks
 * in global tables by engine ID, which cloned machines share. Here each agent has an engine of its
 * own, which is entered in those tables for the length of one call.
 */
#pragma once

#include <net-snmp/net-snmp-config.h>
#include <net-snmp/net-snmp-includes.h>
#undef ACTION /* <search.h> has a type of that name */

#include "config/config.h"

#define SNMP_KEY_SIZE 64
#define SNMP_ENGINE_ID_SIZE 32
#define SNMP_DATAGRAM_SIZE 65507

struct snmp_key {
	uint8_t bytes[SNMP_KEY_SIZE];
	size_t length;
};

/* Finished options, and their passphrases as keys, which take milliseconds to make. */
struct snmp_access {
	struct load_options options;
	struct snmp_key auth;
	struct snmp_key priv;
};

/* What v3 discovery found. Zeroed, it is unknown. */
struct snmp_engine {
	uint8_t id[SNMP_ENGINE_ID_SIZE];
	size_t id_length;
	uint32_t boots;
	uint32_t time_s;
	uint64_t seen_ns;
};

/* Sets the library up, once, with no configuration files, MIBs, logging or name look-ups. */
bool snmp_codec_init(void);

/* Makes the keys from the options. */
bool snmp_access_derive(struct snmp_access *access);

/* Whether the next request must be an empty GET, to which the agent reports its engine. */
bool snmp_codec_must_discover(const struct snmp_access *access, const struct snmp_engine *engine);

/* Writes a request under the given ID, and returns its length, or 0. */
size_t snmp_codec_encode(const struct snmp_access *access, const struct snmp_engine *engine,
			 netsnmp_pdu *request, int32_t id, uint8_t *datagram, size_t size);

/*
 * Returns the response or report to the request with that ID, for snmp_free_pdu(), and updates the
 * engine. Returns NULL for any other datagram, and for a response less secure than the request.
 */
netsnmp_pdu *snmp_codec_decode(const struct snmp_access *access, struct snmp_engine *engine,
			       int32_t id, const uint8_t *datagram, size_t length);

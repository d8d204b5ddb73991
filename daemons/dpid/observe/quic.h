/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Opens a client's QUIC Initial packets (RFC 9000, 9001 and 9369), whose keys anyone can derive,
 * and gathers the CRYPTO frames that hold its ClientHello.
 */
#pragma once

#include <stdbool.h>

#include "common/error.h"
#include "observe/reassembly.h"

/* A Retry, or a change of version, makes the client begin again under other keys. */
#define QUIC_ATTEMPTS 4

struct quic_crypto; /* OpenSSL's contexts, for one thread */

struct quic_keys {
	uint8_t key[16], iv[12], header[16];
};

struct quic_attempt {
	struct quic_keys keys;
	uint32_t version;
	uint64_t next_number;
	struct reassembly stream;
};

/* Starts zeroed. */
struct quic_client {
	struct quic_attempt *attempts; /* the latest few */
	size_t count;		       /* ever begun */
};

struct quic_version_text {
	char text[16];
};

struct quic_crypto *quic_crypto_new(struct error *error);
void quic_crypto_free(struct quic_crypto *crypto);

/* Returns the attempt of the datagram's last authentic Initial, or NULL if it has none. */
const struct quic_attempt *quic_client_feed(struct quic_client *client, struct quic_crypto *crypto,
					    const uint8_t *datagram, size_t bytes);
void quic_client_clear(struct quic_client *client);

/* The version that a datagram would have if it were QUIC, Google's early kind included; or 0. */
uint32_t quic_peek_version(const uint8_t *datagram, size_t bytes);
/* "1", "2", "draft-29", "Q046", or in hex. */
struct quic_version_text quic_version_text(uint32_t version);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads a TLS ClientHello: the server's name, and the client's fingerprints JA3 and JA4. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CLIENT_HELLO_TYPE 1
#define CLIENT_HELLO_NAME_BYTES 256
#define JA3_BYTES 16

struct ja4 {
	char head[10]; /* "t13d1516h2", with no final zero; all zero if there is none */
	uint8_t ciphers[6], extensions[6];
};

struct ja4_text {
	char text[40];
};

/* The values are JA4's letters. */
enum hello_transport {
	HELLO_TCP = 't',
	HELLO_QUIC = 'q',
	HELLO_DTLS = 'd',
};

enum hello_result {
	HELLO_INVALID,
	HELLO_PARTIAL, /* it may have its name, but nothing else */
	HELLO_WHOLE,
};

struct client_hello {
	char name[CLIENT_HELLO_NAME_BYTES]; /* in lower case; of a longer one, the end */
	uint16_t version;		    /* the highest on offer */
	bool has_ja3;
	uint8_t ja3[JA3_BYTES];
	struct ja4 ja4;
};

/* Takes the handshake message from its type and 3-byte length on, as far as it has arrived. */
enum hello_result client_hello_parse(const uint8_t *message, size_t bytes,
				     enum hello_transport transport, struct client_hello *hello);

struct ja4_text ja4_text(const struct ja4 *ja4);
